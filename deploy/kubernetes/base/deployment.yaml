apiVersion: apps/v1
kind: Deployment
metadata:
  name: graphlathe
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      terminationGracePeriodSeconds: 120 # preStop and GRAPHLATHE_DRAIN, with some to spare
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: graphlathe}
      containers:
        - name: graphlathe
          image: graphlathe
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - configMapRef: {name: graphlathe-settings}
            - secretRef: {name: graphlathe-stores}
          env:
            - {name: GRAPHLATHE_TOKEN_FILE, value: /etc/graphlathe/tokens}
          resources:
            requests: {cpu: "2", memory: 8Gi, ephemeral-storage: 20Gi}
            limits: {cpu: "2", memory: 8Gi, ephemeral-storage: 100Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe: # stays up while a store is down, which a restart would not mend
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
          lifecycle:
            preStop: # lets the Service stop sending before the daemon starts refusing
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /data}
            - {name: tokens, mountPath: /etc/graphlathe, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: tokens, secret: {secretName: graphlathe-tokens, defaultMode: 288}} # 0440
