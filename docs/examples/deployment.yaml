# vLLM's own image, unmodified, with autolaunch as its entry point. See docs/kubernetes.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: qwen
spec:
  replicas: 4
  progressDeadlineSeconds: 3600 # a download and a repair can outlast the default of 600
  selector:
    matchLabels: {app: qwen}
  template:
    metadata:
      labels: {app: qwen}
    spec:
      terminationGracePeriodSeconds: 120 # above --stop-timeout, and the return of the GPU's memory
      enableServiceLinks: false # a Service named vllm would set VLLM_PORT
      initContainers:
        - name: autolaunch
          image: YOUR-REGISTRY/autolaunch:0.1.0 # built from Containerfile
          command: [cp, -R, /opt/autolaunch/., /shared]
          volumeMounts:
            - {name: autolaunch, mountPath: /shared}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.32.0
          command:
            - /opt/autolaunch/autolaunch
            - --min-context=16384 # what clients assume: a node that holds less never joins
            - --status-port=0.0.0.0:9100
            - --state-dir=/state
          args: [vllm, serve, Qwen/Qwen3-8B]
          env:
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: hf-token, key: token, optional: true}
          ports:
            - {name: http, containerPort: 8000}
            - {name: status, containerPort: 9100}
          startupProbe:
            httpGet: {path: /live, port: status}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /live, port: status}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: status}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: "4", memory: 24Gi}
            limits: {nvidia.com/gpu: "1", memory: 32Gi}
          volumeMounts:
            - {name: autolaunch, mountPath: /opt/autolaunch, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
            - {name: state, mountPath: /state}
            - {name: compile-cache, mountPath: /root/.cache/vllm}
            - {name: models, mountPath: /root/.cache/huggingface}
      volumes:
        - {name: autolaunch, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 8Gi}}
        - {name: state, hostPath: {path: /var/lib/autolaunch, type: DirectoryOrCreate}}
        - {name: compile-cache, hostPath: {path: /var/cache/vllm, type: DirectoryOrCreate}}
        - {name: models, hostPath: {path: /var/cache/huggingface, type: DirectoryOrCreate}}
---
apiVersion: v1
kind: Service
metadata:
  name: qwen
spec:
  selector: {app: qwen}
  ports:
    - {name: http, port: 80, targetPort: http}
