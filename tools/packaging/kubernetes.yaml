apiVersion: apps/v1
kind: Deployment
metadata:
  name: baton
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: baton}
  template:
    metadata:
      labels: {app: baton}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: baton
          # An image made FROM the Containerfile's, with your site in /srv/www.
          image: my-site:1
          env:
            # Longer than it takes for a stopping pod to leave the Service.
            - {name: BATON_SHUTDOWN_DELAY, value: 7s}
          ports:
            - {name: http, containerPort: 8080}
            - {name: status, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: status}
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: status}
            periodSeconds: 10
          resources:
            # baton starts one worker for each CPU of the limit.
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: baton
spec:
  selector: {app: baton}
  ports:
    - {name: http, port: 80, targetPort: http}
