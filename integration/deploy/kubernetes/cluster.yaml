# Workers that share streams and take over from each other. Their state is in Kafka.
#   kubectl create secret generic millrace --from-file=mysql-password=FILE
apiVersion: v1
kind: ConfigMap
metadata:
  name: millrace-cluster
data:
  shop.yaml: |
    name: shop
    state_dir: /var/lib/millrace
    http: ":9464"
    source:
      url: mysql://millrace@shop-mysql:3306
      password_file: /etc/millrace-secrets/mysql-password
      tables: ["shop.*"]
    sinks:
      - type: kafka
        brokers: [kafka:9092]
  billing.yaml: |
    name: billing
    state_dir: /var/lib/millrace
    http: ":9464"
    source:
      url: mysql://millrace@billing-mysql:3306
      password_file: /etc/millrace-secrets/mysql-password
      tables: ["billing.*"]
    sinks:
      - type: kafka
        brokers: [kafka:9092]
---
apiVersion: v1
kind: Service
metadata:
  name: millrace-cluster
spec:
  clusterIP: None
  # Metrics matter most while a pod is not ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: millrace, app.kubernetes.io/instance: millrace-cluster}
  ports:
    - {name: http, port: 9464}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: millrace-cluster
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: millrace, app.kubernetes.io/instance: millrace-cluster}
  template:
    metadata:
      labels: {app.kubernetes.io/name: millrace, app.kubernetes.io/instance: millrace-cluster}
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
          args: [run, -c, /etc/millrace, --watch, --log-format, json, --cluster, production]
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
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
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
          configMap: {name: millrace-cluster}
        - name: secrets
          secret: {secretName: millrace, defaultMode: 0440}
        - name: tmp # for the keys that verify sorts
          emptyDir: {}
        - name: state # for transactions that do not fit in memory
          emptyDir: {}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: millrace, app.kubernetes.io/instance: millrace-cluster}
