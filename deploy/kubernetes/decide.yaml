# Deciders keep no state. Scale them up to the evidence topic's partition count; more stand by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: grounded-decision-decide
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/component: decide
  template:
    metadata:
      labels:
        app.kubernetes.io/component: decide
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "6066"
    spec:
      automountServiceAccountToken: false
      # They would come as GROUNDED_DECISION_* variables, which are read as options.
      enableServiceLinks: false
      # A role gets 25 s to commit its batch and leave its group.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: decide
      containers:
        - name: worker
          image: grounded-decision
          args: [run, --role, decide, --host, 0.0.0.0]
          env:
            - {name: GROUNDED_DECISION_CONFIG, value: /etc/grounded-decision/config/config.toml}
          ports:
            - {name: metrics, containerPort: 6066}
          # Not /readyz: waiting for partitions, or a long restore, is no reason to restart.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/grounded-decision/config, readOnly: true}
            - {name: secrets, mountPath: /etc/grounded-decision/secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: grounded-decision}
        - name: secrets
          secret: {secretName: grounded-decision, optional: true, defaultMode: 288}  # 0440
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: grounded-decision-decide
spec:
  maxUnavailable: 1
  # A broker outage makes every pod unready, which must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: decide
