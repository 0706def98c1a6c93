openapi: 3.1.0
info:
  title: graphlathe
  version: "1"
  summary: Makes neural-network graphs leaner, and shows that they still compute the same thing.
  description: |
    Post a model to `/optimize`, and get back the optimised model or a job to follow.
    Every error is `application/problem+json` (RFC 9457), whose `detail` names the cause and the remedy.
    Each GET also answers HEAD. Objects may gain members in later releases.

# A daemon that has tokens requires one, and one that has none ignores it.
security:
  - bearer: []
  - {}

paths:
  /optimize:
    post:
      operationId: optimize
      summary: Optimise a model, and verify the result
      description: |
        Waits for the job and answers with the model, unless `Accept` or `Prefer` ask otherwise.
        Leaving never cancels the job. Any media type but the two named here is taken as the model's bytes.
      parameters:
        - $ref: "#/components/parameters/Options"
        - $ref: "#/components/parameters/Prefer"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/CacheControl"
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              anyOf: [{required: [model]}, {required: [job]}]
              properties:
                model:
                  description: The graph and any companions. A file name may lead through folders.
                  $ref: "#/components/schemas/Files"
                job:
                  description: >-
                    A job whose upload this one starts from. A model file takes the place of one with its name, and
                    samples or weights that of the job's own.
                  $ref: "#/components/schemas/Id"
                samples:
                  description: "Inputs to verify on, as .npz. `quantize` needs at least 8 that differ, and a budget alone 4."
                  $ref: "#/components/schemas/Files"
                weights:
                  description: Arrays that edits refer to, as .npz.
                  $ref: "#/components/schemas/Bytes"
                rules: {type: string, description: Rewrite rules.}
                options: {type: string, contentMediaType: application/json, description: An Options object.}
              additionalProperties: {description: Any option may also be a field of its own.}
          application/json:
            schema:
              type: object
              required: [model]
              additionalProperties: false
              properties:
                model: {$ref: "#/components/schemas/ModelSource"}
                options: {$ref: "#/components/schemas/Options"}
            example:
              model:
                text: |
                  <ir_version: 8, opset_import: ["" : 17]>
                  g (float[n,4] x) => (float[n,4] y) { a = Identity(x) y = Relu(a) }
          application/octet-stream:
            schema:
              description: A model, or a tar or zip of one. The format is told from the content.
              $ref: "#/components/schemas/Bytes"
      responses:
        "200":
          description: "The model (a tar, if it has external data), or with `Accept: application/json` the job."
          headers:
            Graphlathe-Job: {$ref: "#/components/headers/Job"}
            Graphlathe-Verification: {$ref: "#/components/headers/Verification"}
            Idempotent-Replayed: {$ref: "#/components/headers/Replayed"}
          content:
            application/octet-stream: {}
            application/x-tar: {}
            application/json:
              schema: {$ref: "#/components/schemas/Job"}
        "202": {$ref: "#/components/responses/Accepted"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Unprocessable"}
        "429": {$ref: "#/components/responses/Busy"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /verify:
    post:
      operationId: verify
      summary: Compare two models
      description: The job succeeds whatever the verdict, which is `report.verification.status`.
      parameters:
        - $ref: "#/components/parameters/Options"
        - $ref: "#/components/parameters/Prefer"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/CacheControl"
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              required: [a, b]
              properties:
                a: {$ref: "#/components/schemas/Files"}
                b: {$ref: "#/components/schemas/Files"}
                samples: {$ref: "#/components/schemas/Files"}
                options: {type: string, contentMediaType: application/json, description: An Options object.}
              additionalProperties: {description: Any option may also be a field of its own.}
          application/json:
            schema:
              type: object
              required: [a, b]
              additionalProperties: false
              properties:
                a: {$ref: "#/components/schemas/ModelSource"}
                b: {$ref: "#/components/schemas/ModelSource"}
                options: {$ref: "#/components/schemas/Options"}
            example:
              a:
                text: '<ir_version: 8, opset_import: ["" : 17]> g (float[4] x) => (float[4] y) { y = Relu(x) }'
              b:
                text: '<ir_version: 8, opset_import: ["" : 17]> g (float[4] x) => (float[4] y) { y = Abs(x) }'
      responses:
        "200":
          description: The job.
          headers:
            Graphlathe-Job: {$ref: "#/components/headers/Job"}
            Graphlathe-Verification: {$ref: "#/components/headers/Verification"}
            Idempotent-Replayed: {$ref: "#/components/headers/Replayed"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Job"}
        "202": {$ref: "#/components/responses/Accepted"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/BadRequest"}
        "422": {$ref: "#/components/responses/Unprocessable"}
        "429": {$ref: "#/components/responses/Busy"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /rules/check:
    post:
      operationId: checkRules
      summary: Try each rule on small graphs built from its pattern
      parameters:
        - $ref: "#/components/parameters/Options"
      requestBody:
        required: true
        content:
          text/plain:
            schema: {type: string}
            example: |
              rule drop-double-negation
                match Neg(Neg(x))
                emit  x
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                rules: {type: string}
                options: {$ref: "#/components/schemas/Options"}
      responses:
        "200":
          description: The findings, as `graphlathe check-rules` reports them.
          content:
            application/json:
              schema:
                type: object
                required: [status, rules]
                properties:
                  status: {type: string, enum: [holds, wrong, untested]}
                  rules:
                    type: array
                    items:
                      type: object
                      required: [name, status, graphs]
                      properties:
                        name: {type: string}
                        status: {type: string, enum: [holds, wrong, untested]}
                        graphs: {type: integer, description: On how many it held.}
                        message: {type: string}
                        before: {type: string, description: "A graph that it gets wrong, as text."}
                        after: {type: string}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Unprocessable"}
        "429": {$ref: "#/components/responses/Busy"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /jobs:
    get:
      operationId: listJobs
      summary: Your jobs, newest first
      description: In a list `report` is null, and so are `options` and `files` where they pass 16 KiB.
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/State"}}
        - {name: kind, in: query, schema: {$ref: "#/components/schemas/Kind"}}
        - name: labels
          in: query
          description: Written as for the option `labels`. All of them must hold.
          schema: {type: string, minLength: 1}
          example: run=42,step=9000
        - name: q
          in: query
          description: Text to find in the id, the labels or the file names, in either case of ASCII letters.
          schema: {type: string}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 50}}
        - name: cursor
          in: query
          description: The `next` of the page before.
          schema: {type: string, pattern: "^[1-9][0-9]{0,17}$"}
      responses:
        "200":
          description: A page of jobs.
          content:
            application/json:
              schema:
                type: object
                required: [jobs, next]
                properties:
                  jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
                  next: {type: [string, "null"]}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /jobs/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getJob
      summary: One job
      description: "With `Prefer: wait=N` the answer is held until the job ends, for at most N seconds."
      parameters:
        - $ref: "#/components/parameters/Prefer"
      responses:
        "200": {$ref: "#/components/responses/Job"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        5XX: {$ref: "#/components/responses/ServerError"}
    delete:
      operationId: deleteJob
      summary: Stop a job, and remove it with the files that no other job shares
      responses:
        "204": {description: It is gone.}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /jobs/{id}/cancel:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: cancelJob
      summary: Stop a job that is queued or running
      responses:
        "200": {$ref: "#/components/responses/Job"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /jobs/{id}/model:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getModel
      summary: The optimised model
      description: |
        Each block is checked before it is sent. A result that turns out damaged is made again, and the request waits
        for that; after 20 seconds, or those of `Prefer: wait=N`, it gets 503 with the code `repairing`.
        Damage that is found after the status line cuts the download short.
      parameters:
        - $ref: "#/components/parameters/Prefer"
        - {name: Range, in: header, schema: {type: string}, example: bytes=0-99}
        - {name: If-Range, in: header, schema: {type: string}}
        - {name: If-None-Match, in: header, schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Model"}
        "206": {$ref: "#/components/responses/Model"}
        "304": {description: You have this model already.}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "416": {$ref: "#/components/responses/BadRequest"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /jobs/{id}/graph:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getGraph
      summary: A model's graph, without large weights
      description: Made on the first request, and then kept. For a comparison, `before` is `a` and `after` is `b`.
      parameters:
        - {name: side, in: query, schema: {type: string, enum: [before, after], default: after}}
      responses:
        "200":
          description: The graph, as `graphlathe inspect --json` prints it.
          content:
            application/json:
              schema: {type: object}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Unprocessable"}
        "429": {$ref: "#/components/responses/Busy"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /jobs/{id}/counterexample:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getCounterexample
      summary: The inputs that showed a mismatch or caused a rollback
      responses:
        "200":
          description: An .npz file.
          content:
            application/octet-stream: {}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /jobs/{id}/events:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getEvents
      summary: Progress, as server-sent events
      description: |
        Each `progress` event holds `state`, `stage` and `fraction`. The last event is `done`, and holds the job.
        If the stream ends without it, ask again.
      responses:
        "200":
          description: The stream.
          content:
            text/event-stream: {}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /status:
    get:
      operationId: getStatus
      summary: The queue, the workers and the limits
      responses:
        "200":
          description: The status.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Status"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /passes:
    get:
      operationId: getPasses
      summary: Every pass and rule
      security: []
      responses:
        "200": {$ref: "#/components/responses/Object"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /options:
    get:
      operationId: getOptions
      summary: Every option, with its type, default and meaning
      security: []
      responses:
        "200": {$ref: "#/components/responses/Object"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /openapi.json:
    get:
      operationId: getContract
      summary: This document
      security: []
      responses:
        "200": {$ref: "#/components/responses/Object"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /healthz:
    get:
      operationId: getHealth
      summary: Liveness
      security: []
      responses:
        "200": {$ref: "#/components/responses/Object"}

  /readyz:
    get:
      operationId: getReadiness
      summary: Whether a job could be taken now; it answers within two seconds
      security: []
      responses:
        "200": {$ref: "#/components/responses/Object"}
        5XX: {$ref: "#/components/responses/ServerError"}

  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics for Prometheus
      security: []
      responses:
        "200":
          description: The text format.
          content:
            text/plain: {}
        "403": {$ref: "#/components/responses/Forbidden"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}

  parameters:
    Id:
      name: id
      in: path
      required: true
      schema: {$ref: "#/components/schemas/Id"}
    Options:
      name: options
      in: query
      description: Each option is a parameter of its own name, as in `?target=onnxruntime&verify=thorough`.
      style: form
      explode: true
      schema: {$ref: "#/components/schemas/Options"}
    Prefer:
      name: Prefer
      in: header
      description: "`respond-async` answers 202 at once, and `wait=N` only if the job takes more than N seconds."
      schema: {type: string}
      example: wait=30
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: A repeat with the same key gets the same job, for as long as that job is kept.
      schema: {type: string, pattern: "^[!-~]([ -~]*[!-~])?$", maxLength: 255}
    CacheControl:
      name: Cache-Control
      in: header
      description: "`no-cache` runs the job even if an equal one has a result."
      schema: {type: string}

  headers:
    Job:
      description: The job's id.
      schema: {$ref: "#/components/schemas/Id"}
    Verification:
      description: The verdict.
      schema: {$ref: "#/components/schemas/Verdict"}
    Replayed:
      description: "`true` if an earlier request with the same key made the job."
      schema: {type: string}
    RetryAfter:
      description: Seconds to wait before trying again.
      schema: {type: integer}

  responses:
    Job:
      description: The job.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Job"}
    Accepted:
      description: The upload and the job are stored, and will outlive a crash.
      headers:
        Location: {required: true, description: The job's address., schema: {type: string}}
        Graphlathe-Job: {$ref: "#/components/headers/Job"}
        Idempotent-Replayed: {$ref: "#/components/headers/Replayed"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Job"}
      links:
        job: {operationId: getJob, parameters: {id: "$response.body#/id"}}
        model: {operationId: getModel, parameters: {id: "$response.body#/id"}}
        graph: {operationId: getGraph, parameters: {id: "$response.body#/id"}}
        cancel: {operationId: cancelJob, parameters: {id: "$response.body#/id"}}
        delete: {operationId: deleteJob, parameters: {id: "$response.body#/id"}}
    Model:
      description: ONNX, or a tar of model.onnx and its external data.
      headers:
        ETag: {required: true, schema: {type: string}}
        Graphlathe-Verification: {$ref: "#/components/headers/Verification"}
      content:
        application/octet-stream: {}
        application/x-tar: {}
    Object:
      description: A JSON object.
      content:
        application/json:
          schema: {type: object}
    BadRequest:
      description: The request is malformed, or an option, rule or edit is wrong.
      content: &problem
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Unauthorized:
      description: The token is missing or unknown.
      content: *problem
    Forbidden:
      description: A foreign Origin or Host, or an s3 address outside the listed prefixes.
      content: *problem
    NotFound:
      description: You have no such job, or it has no such file.
      content: *problem
    Conflict:
      description: The job's state does not allow it.
      content: *problem
    TooLarge:
      description: The request or the model is past a stated limit, or would take you past your quota.
      content: *problem
    Unprocessable:
      description: |
        The model is bad or unsupported, its result could not be verified, the job passed its time or memory,
        or the idempotency key belongs to a different request.
      content: *problem
    Busy:
      description: Your queue is full, or too many requests are waiting. No job was made.
      headers:
        Retry-After: {$ref: "#/components/headers/RetryAfter"}
      content: *problem
    ServerError:
      description: 500 is a fault of the server's, 503 is worth trying again, and 507 is a full disk.
      headers:
        Retry-After: {$ref: "#/components/headers/RetryAfter"}
      content: *problem

  schemas:
    Id: {type: string, pattern: "^[0-9a-f]{24}$"}
    Kind: {type: string, enum: [optimize, verify]}
    State: {type: string, enum: [queued, running, succeeded, failed, cancelled]}
    Verdict: {type: string, enum: [verified, approximate, partial, unverified, mismatch, inconclusive]}
    Moment: {type: [string, "null"], format: date-time}
    Bytes: {type: string, format: binary}
    Files:
      anyOf:
        - $ref: "#/components/schemas/Bytes"
        - {type: array, items: {$ref: "#/components/schemas/Bytes"}}

    Options:
      description: |
        `GET /options` lists the names and their types. An unknown name is refused, with the nearest match.
        `quantize` (`int8`, `int8-static`, `int8-weights` or `int4-weights`, and with `symmetric` signed ranges) and the
        budgets `max_error` and `min_agreement` need `samples`, and lead to the verdict `approximate`.
      type: object
      additionalProperties: true

    ModelSource:
      type: object
      minProperties: 1
      maxProperties: 1
      additionalProperties: false
      properties:
        base64: {type: string, contentEncoding: base64, description: The bytes of a model or an archive.}
        text: {type: string, description: ONNX's textual syntax.}
        job:
          description: An earlier job, whose upload is used again with its samples and weights, but not its options.
          $ref: "#/components/schemas/Id"
        s3:
          description: One object, or the graph and then its companions, under a prefix that the operator listed.
          anyOf:
            - {type: string}
            - {type: array, minItems: 1, items: {type: string}}

    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code: {type: string, description: "A stable name for the cause, such as `bad-model` or `queue-full`."}
        detail: {type: string}
        job: {$ref: "#/components/schemas/Id"}
        report: {$ref: "#/components/schemas/Report"}

    Job:
      type: object
      required: [id, kind, state, name, files, options, labels, progress, attempts, reused, created_at, started_at,
                 finished_at, expires_at, result, has_counterexample, error, summary, report]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        kind: {$ref: "#/components/schemas/Kind"}
        state: {$ref: "#/components/schemas/State"}
        name: {type: string, description: "The name of the model's graph, or of a SavedModel's folder."}
        files:
          type: [array, "null"]
          items:
            type: object
            required: [role, name, bytes, sha256]
            properties:
              role: {type: string, enum: [model, a, b, samples, weights]}
              name: {type: string}
              bytes: {type: integer}
              sha256: {type: string}
        options:
          description: Those that differ from their defaults, in a form that can be posted again.
          type: [object, "null"]
        labels: {type: object, additionalProperties: {type: string}}
        progress:
          type: [object, "null"]
          required: [stage, fraction]
          properties:
            stage:
              description: |
                Such as `reading`, `optimizing`, `writing`, `verifying`, `calibrating` or `quantizing`.
                A job can come back to a stage.
              type: string
            fraction: {type: number, minimum: 0, maximum: 1, description: Of the stage.}
        attempts: {type: integer, description: How often a worker has begun it.}
        reused: {type: [string, "null"], description: The equal job whose result this one shares.}
        created_at: {$ref: "#/components/schemas/Moment"}
        started_at: {$ref: "#/components/schemas/Moment"}
        finished_at: {$ref: "#/components/schemas/Moment"}
        expires_at:
          description: When it will be deleted; null while it runs, and if the operator set no retention time.
          $ref: "#/components/schemas/Moment"
        result:
          description: What `GET /jobs/{id}/model` gives.
          type: [object, "null"]
          required: [bytes, media_type]
          properties:
            bytes: {type: integer}
            media_type: {type: string, enum: [application/octet-stream, application/x-tar]}
        has_counterexample: {type: boolean}
        error:
          anyOf: [{$ref: "#/components/schemas/Problem"}, {type: "null"}]
        summary:
          description: The report's main figures, which a list of jobs has too.
          type: [object, "null"]
          properties:
            nodes_before: {type: integer}
            nodes_after: {type: integer}
            bytes_before: {type: integer}
            bytes_after: {type: integer}
            verification: {$ref: "#/components/schemas/Verdict"}
            rolled_back: {type: integer}
            max_rel_error: {type: [number, string], description: The largest of any output. A quantised model has none.}
            error: {type: [number, string], description: "With a budget, the largest error of any output."}
            max_error: {type: number, description: That budget.}
            within_budget: {type: boolean, description: "With a budget of either kind, whether the verdict is `approximate`."}
            expected_time: {type: number, description: "With `quantize`, as a ratio to the float model's."}
        report:
          description: A failed job has one if it got as far as verification.
          anyOf: [{$ref: "#/components/schemas/Report"}, {type: "null"}]

    ModelFigures:
      type: object
      properties:
        nodes: {type: integer, description: "Through subgraphs and function bodies, without Constant nodes."}
        bytes: {type: integer}
        flops: {type: number}
        flops_unknown: {type: integer, description: How many nodes `flops` leaves out.}
        open_sizes: {type: integer, description: How many sizes of inputs are open. `flops` takes each to be 1.}
        operators: {type: object, additionalProperties: {type: integer}}

    NodeNumbers:
      description: Places in the `nodes` of a graph, from 0, once its Constant nodes are left out.
      type: array
      items: {type: integer}

    Real: {type: [number, string], description: "NaN, Infinity and -Infinity are strings."}

    Accuracy:
      type: object
      description: Only with a budget. It is measured on samples that took no part in tuning.
      required: [max_error, min_agreement, samples, within_budget, outputs, worst_layers]
      properties:
        max_error: {type: [number, "null"]}
        min_agreement: {type: [number, "null"]}
        samples: {type: integer}
        within_budget: {type: boolean}
        outputs:
          type: array
          items:
            type: object
            description: The errors and the cosine are null for an output that is no float.
            properties:
              name: {type: string}
              error: {type: [number, string, "null"], description: "The RMS of its change, over its standard deviation."}
              error_bound: {type: [number, string, "null"], description: The error with a margin for other samples.}
              cosine: {type: [number, string, "null"]}
              agreement: {$ref: "#/components/schemas/Real"}
              agreement_bound: {$ref: "#/components/schemas/Real"}
              min_agreement: {type: [number, "null"], description: What the budget asks of this output.}
        worst_layers:
          description: Where the error grows most, in a comparison and in a conversion that is over its budget.
          type: array
          items:
            type: object
            properties:
              node: {type: string}
              op: {type: string}
              value: {type: string}
              error: {$ref: "#/components/schemas/Real"}
              error_before: {$ref: "#/components/schemas/Real"}

    Quantization:
      type: object
      description: Only with `quantize`. Times and sizes are ratios to the float model's.
      required: [mode, expected_time, size, advice, layers, curve]
      properties:
        mode: {type: string, enum: [int8, int8-static, int8-weights, int4-weights]}
        max_error: {type: number}
        calibration_samples: {type: integer}
        search_samples: {type: integer}
        searches: {type: integer}
        expected_time: {type: number, description: An estimate.}
        size: {type: number}
        advice: {type: [string, "null"], description: "If nothing was quantised, why, and what to change."}
        layers:
          type: array
          items:
            type: object
            properties:
              node: {type: string}
              output: {type: string}
              op: {type: string}
              nodes: {$ref: "#/components/schemas/NodeNumbers"}
              form: {type: string, enum: [float, weights8, weights4, blockwise, rows, dynamic, static]}
              error_share: {type: number}
              reason: {type: [string, "null"], description: Why it is not in its cheapest form.}
              techniques: {type: array, items: {type: string}}
        curve:
          description: Estimates for other budgets.
          type: array
          items:
            type: object
            properties:
              error: {$ref: "#/components/schemas/Real"}
              time: {type: number}
              size: {type: number}

    Report:
      type: object
      description: docs/report.md describes every member.
      required: [verification]
      properties:
        version: {type: string}
        options: {type: object}
        baseline: {type: string}
        introduced: {type: array, items: {type: string}}
        seconds: {type: object, additionalProperties: {type: number}}
        before: {$ref: "#/components/schemas/ModelFigures"}
        after: {$ref: "#/components/schemas/ModelFigures"}
        passes:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              pass: {type: string}
              rewrites: {type: integer}
              at: {type: array, items: {type: string}}
              seconds: {type: number}
        provenance:
          type: object
          description: What became of each node. A comparison, a very large job and one of an earlier version have none.
          required: [fates, added]
          properties:
            fates:
              type: array
              items:
                type: object
                required: [fate, rules, nodes]
                properties:
                  fate: {type: string, enum: [kept, moved, changed, replaced, folded, dead]}
                  rules: {type: array, items: {type: string}}
                  nodes: {type: string, description: "Numbers of nodes, each with its successors, as in 4>1 5>2,3 6."}
            added:
              type: array
              items:
                type: object
                required: [rules, nodes]
                properties:
                  rules: {type: array, items: {type: string}}
                  nodes: {type: string, description: Numbers of nodes with spaces between.}
        layouts: {type: object, additionalProperties: {type: string}}
        precision:
          type: object
          description: Only with the option of that name. The errors are those of the output that moved most.
          required: [type, converted, kept_fp32]
          properties:
            type: {type: string, enum: [float16, bfloat16, float]}
            converted: {type: integer}
            kept_fp32:
              type: array
              items:
                type: object
                properties:
                  node: {type: string}
                  op: {type: string}
                  why: {type: string}
                  nodes: {$ref: "#/components/schemas/NodeNumbers"}
            movers_fp32: {$ref: "#/components/schemas/NodeNumbers"}
            output: {type: string}
            max_abs_error: {type: number}
            max_rel_error: {type: number}
            tolerance: {type: number}
        accuracy: {$ref: "#/components/schemas/Accuracy"}
        quantization: {$ref: "#/components/schemas/Quantization"}
        notes: {type: array, items: {type: string}}
        verification:
          type: object
          required: [status]
          properties:
            status: {$ref: "#/components/schemas/Verdict"}
            trials: {type: integer}
            outputs: {type: array, items: {type: object}}
            rolled_back: {type: array}
            not_checked: {type: array}

    Status:
      type: object
      required: [version, replica, draining, queue, tenant, workers, throughput, limits, confinement]
      properties:
        version: {type: string}
        replica: {type: string}
        draining: {type: boolean}
        queue:
          description: Of all tenants and replicas.
          type: object
          properties:
            queued: {type: integer}
            running: {type: integer}
            longest_wait_seconds: {type: number}
        tenant:
          description: The caller's share.
          type: object
          properties:
            name: {type: string}
            queued: {type: integer}
            running: {type: integer}
            queue_limit: {type: integer}
            longest_wait_seconds: {type: number}
            per_minute: {type: array, items: {type: integer}, description: "Its jobs that ended, the oldest minute first."}
            stored_bytes: {type: integer, description: Its files and records.}
            quota_bytes: {type: integer, description: What it may store; 0 stands for no limit.}
        workers:
          description: Of this replica.
          type: object
          properties:
            total: {type: integer}
            ready: {type: integer}
            busy: {type: integer}
            spare: {type: integer, description: "Further ones, for short jobs and for tenants that long jobs keep out."}
            spare_busy: {type: integer}
        throughput:
          description: Jobs that ended, of all tenants and replicas.
          type: object
          properties:
            last_minute: {type: integer}
            per_minute: {type: array, items: {type: integer}, description: "The last 15 minutes, oldest first."}
        limits:
          description: 0 stands for none.
          type: object
          properties:
            upload_bytes: {type: integer}
            job_bytes: {type: integer}
            memory_bytes: {type: integer, description: For all running jobs together.}
            job_seconds: {type: number}
            retention_seconds: {type: number}
        confinement:
          description: What this kernel lets the workers enforce.
          type: object
          properties:
            files: {type: boolean}
            system_calls: {type: boolean}
