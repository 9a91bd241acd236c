# One pod, with a volume on which changes wait while Kafka is unavailable.
#   kubectl create secret generic millrace --from-file=mysql-password=FILE
apiVersion: v1
kind: ConfigMap
metadata:
  name: millrace
data:
  shop.yaml: |
    name: shop
    state_dir: /var/lib/millrace
    http: ":9464"
    source:
      url: mysql://millrace@mysql:3306
      password_file: /etc/millrace-secrets/mysql-password
      tables: ["shop.*"]
    sinks:
      - type: kafka
        brokers: [kafka:9092]
        fallback: {max_size: 8GiB} # less than the volume
---
apiVersion: v1
kind: Service
metadata:
  name: millrace
spec:
  clusterIP: None
  # Metrics matter most while a pod is not ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: millrace, app.kubernetes.io/instance: millrace}
  ports:
    - {name: http, port: 9464}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: millrace
spec:
  serviceName: millrace
  podManagementPolicy: Parallel # so that a pod that is not ready can still be updated
  replicas: 1 # a second would take the streams from the first: see cluster.yaml
  selector:
    matchLabels: {app.kubernetes.io/name: millrace, app.kubernetes.io/instance: millrace}
  template:
    metadata:
      labels: {app.kubernetes.io/name: millrace, app.kubernetes.io/instance: millrace}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: millrace
          image: registry.example.com/millrace:VERSION # yours
          args: [run, -c, /etc/millrace, --watch, --log-format, json]
          ports:
            - {name: http, containerPort: 9464}
          # Stays healthy through a source or Kafka outage, which a restart would not fix.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/millrace, readOnly: true}
            - {name: secrets, mountPath: /etc/millrace-secrets, readOnly: true}
            - {name: state, mountPath: /var/lib/millrace}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: millrace}
        - name: secrets
          secret: {secretName: millrace, defaultMode: 0440}
        - name: tmp # for the keys that verify sorts
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 16Gi}
