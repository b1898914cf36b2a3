# The name `plimsoll` resolves to every ready server.
apiVersion: v1
kind: Service
metadata:
  name: plimsoll
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: plimsoll, app.kubernetes.io/component: server}
  ports:
    - {name: tasks, port: 7420}
    - {name: status, port: 7421}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: plimsoll
spec:
  serviceName: plimsoll
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: plimsoll, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: plimsoll, app.kubernetes.io/component: server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # SIGTERM lets running tasks finish.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        fsGroup: 7420
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: plimsoll:0.2.0
          args: [serve, --listen, $(POD_IP), --status-listen, $(POD_IP), --log-format, json]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: PLIMSOLL_SECRET_FILE, value: /run/plimsoll/secret}
          envFrom:
            - secretRef: {name: plimsoll-s3, optional: true}
          ports:
            - {name: tasks, containerPort: 7420}
            - {name: status, containerPort: 7421}
          # The server sizes itself to the limits.
          resources:
            limits: {cpu: "4", memory: 4Gi, ephemeral-storage: 50Gi}
          readinessProbe:
            httpGet: {path: /healthz, port: status}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: status}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secret, mountPath: /run/plimsoll, readOnly: true}
            - {name: scratch, mountPath: /var/tmp, subPath: plimsoll}
            - {name: scratch, mountPath: /tmp, subPath: programs}
      volumes:
        - {name: secret, secret: {secretName: plimsoll, defaultMode: 0440}}
        - {name: scratch, emptyDir: {}}
