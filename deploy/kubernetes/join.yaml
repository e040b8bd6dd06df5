# The join, and the monitor, which one of these pods owns at a time. A worker is known by its host
# name and port, so a StatefulSet's pod gets back the partitions that its volume holds.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: grounded-decision-join
spec:
  replicas: 2
  serviceName: grounded-decision-join
  # Otherwise a first pod would restore every partition before the second started.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/component: join
  template:
    metadata:
      labels:
        app.kubernetes.io/component: join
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
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: join
      containers:
        - name: worker
          image: grounded-decision
          args: [run, --role, "join,monitor", --host, 0.0.0.0, --data-dir, /data/join]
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
            # The limit leaves room for re-learning, which runs beside the monitor.
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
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
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: grounded-decision-join
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/component: join
  ports:
    - {name: metrics, port: 6066, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: grounded-decision-join
spec:
  maxUnavailable: 1
  # A broker outage makes every pod unready, which must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: join
