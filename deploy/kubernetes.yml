# Fusebox as a native sidecar, for Kubernetes 1.29 or later. First make its token:
#   kubectl create secret generic fusebox --from-literal=token="$(openssl rand -hex 16)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: fusebox
data:
  fusebox.yml: |
    fusebox:
      # The kubelet and Prometheus come from outside the pod. The routes stay on loopback.
      admin.listen: 0.0.0.0:8099
      log.format: json
      workers: 1
      routes.inventory:
        upstream: http://inventory:8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # The application stops first, and Fusebox then drains for up to 30 s.
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: fusebox
          image: fusebox:0.1.0
          restartPolicy: Always
          env:
            - name: FUSEBOX_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: fusebox, key: token}
          ports:
            - {name: admin, containerPort: 8099}
          startupProbe:
            httpGet: {path: /actuator/health/readiness, port: admin}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /actuator/health/readiness, port: admin}
          livenessProbe:
            httpGet: {path: /actuator/health/liveness, port: admin}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder: a file mounted by subPath never sees an edit.
            - {name: fusebox, mountPath: /etc/fusebox}
      containers:
        - name: shop
          image: shop:1.0.0
          env:
            - {name: INVENTORY_URL, value: "http://127.0.0.1:8090"}
      volumes:
        - name: fusebox
          configMap: {name: fusebox}
