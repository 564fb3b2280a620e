# Three daemons on one PostgreSQL database. Bots call http://threadmend:7411 with the secret's THREADMEND_TOKEN.
#
# Build the image from the Dockerfile, put its name below, and create the secret:
#
#   kubectl create secret generic threadmend \
#     --from-literal=THREADMEND_STORE='postgres://threadmend@db.example.org/threadmend?sslmode=verify-full' \
#     --from-literal=PGPASSWORD=... \
#     --from-literal=THREADMEND_TOKEN="$(openssl rand -hex 32)" \
#     --from-literal=SLACK_BOT_TOKEN=xoxb-...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: threadmend
spec:
  replicas: 3
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: threadmend
  template:
    metadata:
      labels:
        app.kubernetes.io/name: threadmend
    spec:
      automountServiceAccountToken: false
      # Kubernetes would add variables such as THREADMEND_PORT for the service below.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: threadmend
      containers:
        - name: threadmend
          image: threadmend:0.1.0
          ports:
            - name: http
              containerPort: 7411
          envFrom:
            - secretRef:
                name: threadmend
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            # Where the other daemons reach this one. An IPv6 address needs brackets around it.
            - name: THREADMEND_ADVERTISE
              value: http://$(POD_IP):7411
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
          lifecycle:
            # The service goes on sending calls for a moment after a pod is told to end.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache
              mountPath: /data
            - name: tmp
              mountPath: /tmp
      volumes:
        # With a store, the data folder is only a cache.
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: threadmend
spec:
  selector:
    app.kubernetes.io/name: threadmend
  ports:
    - name: http
      port: 7411
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: threadmend
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: threadmend
