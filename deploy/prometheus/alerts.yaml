# For a scrape job named graphlathe.
groups:
  - name: graphlathe
    rules:
      - alert: GraphlatheDown
        expr: absent(up{job="graphlathe"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No replica answers.}
      - alert: GraphlatheDatabaseUnreachable
        expr: graphlathe_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: A replica cannot reach the job store.}
      - alert: GraphlatheFilesUnreachable
        expr: graphlathe_files_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: A replica cannot use the blob store or its scratch folder.}
      - alert: GraphlatheFilesDamaged
        expr: increase(graphlathe_damaged_files_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "Stored files were missing or damaged. None was served; check the disk or the bucket."}
      - alert: GraphlatheDiskFull
        expr: >
          increase(graphlathe_http_responses_total{status="507"}[10m]) > 0
          or increase(graphlathe_job_failures_total{code="disk-full"}[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Uploads or results find no room. Add space, or set --retention."}
      - alert: GraphlatheQueueSlow
        expr: max(graphlathe_queue_longest_wait_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A job has waited more than 15 minutes. Add workers.}
      - alert: GraphlatheTurningAway
        expr: sum(rate(graphlathe_http_responses_total{status=~"429|503"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Requests keep being told to come back later.}
      - alert: GraphlatheWorkersMissing
        expr: graphlathe_workers_ready < graphlathe_workers
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Worker processes do not come up. See the replica's log.}
      - alert: GraphlatheWorkersCrashing
        expr: increase(graphlathe_worker_crashes_total[30m]) > 2
        labels: {severity: warning}
        annotations: {summary: "Jobs are killing their workers, most often for memory."}
      - alert: GraphlatheRollbacks
        expr: increase(graphlathe_rollbacks_total[1h]) > 0
        labels: {severity: info}
        annotations: {summary: "Verification undid a rewrite. The result is right; for a built-in rule, report it."}
