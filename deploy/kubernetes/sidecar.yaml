# tokserve beside your inference server, in one pod, on a Unix socket. Needs Kubernetes 1.29 or later.
# kustomization.yaml does not include this: copy the sidecar and its volumes into your own Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  selector:
    matchLabels: &pods {app.kubernetes.io/name: inference}
  template:
    metadata:
      labels: *pods
    spec:
      enableServiceLinks: false
      securityContext:
        fsGroup: 1000
      initContainers:
        # With this restart policy it is ready before the other containers start, and stops after them.
        - name: tokserve
          restartPolicy: Always
          image: registry.example.com/tokserve:1  # with your tokenizers baked in
          env:
            - {name: TOKSERVE_UDS, value: /run/tokserve/tokserve.sock}
            - {name: TOKSERVE_DRAIN_SECONDS, value: "0"}
            - {name: HF_HUB_OFFLINE, value: "1"}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "1", memory: 2Gi}
          # An HTTP probe cannot reach a Unix socket.
          startupProbe:
            exec: &ready {command: [python, /opt/ready.py]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            exec: *ready
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - &socket {name: tokserve-socket, mountPath: /run/tokserve}
            - {name: tokserve-tmp, mountPath: /tmp}
      containers:
        # In Python: Client(uds="/run/tokserve/tokserve.sock"). With curl: --unix-socket and the same path.
        - name: inference
          image: registry.example.com/inference:1
          volumeMounts:
            - *socket
      volumes:
        - name: tokserve-socket
          emptyDir: {sizeLimit: 1Mi}
        - name: tokserve-tmp
          emptyDir: {sizeLimit: 256Mi}
