# Your workers. The image holds your code, with ../worker.js as its entry point.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: handback-worker
spec:
  replicas: 3
  strategy:
    type: RollingUpdate
    # A new worker is ready before an old one is signalled, so what is handed back is claimed at once.
    rollingUpdate: { maxSurge: 25%, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: handback-worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: handback-worker, app.kubernetes.io/version: v1 }
    spec:
      # The same as GRACE_MS. Add no preStop hook: the worker would go on claiming runs while it spent this time.
      terminationGracePeriodSeconds: 60
      # Process 1 would ignore a SIGTERM that comes while it starts, then claim runs and be killed with them.
      shareProcessNamespace: true
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: registry.example.com/agent:v1
          # No shell and no npm in between, so that SIGTERM reaches Node.
          command: [node, worker.js]
          ports:
            - { name: health, containerPort: 8080 }
          env:
            # Longer than your slowest call.
            - { name: DRAIN_MS, value: '50000' }
            - { name: GRACE_MS, value: '60000' }
            - { name: HEALTH_PORT, value: '8080' }
            - { name: HANDBACK_ADDRESS, value: 'handback:7421' }
            - name: HANDBACK_ACCESS_TOKEN
              valueFrom: { secretKeyRef: { name: handback, key: WORKER_ACCESS_TOKEN } }
            - name: VERSION
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['app.kubernetes.io/version']" } }
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 2
            timeoutSeconds: 2
          # It asks only whether the event loop turns. A worker outlasts an outage of the control plane by itself.
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: handback-worker
spec:
  maxUnavailable: 1
  # A worker that an operator has drained is not ready, and must not hold up the eviction of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: handback-worker }
