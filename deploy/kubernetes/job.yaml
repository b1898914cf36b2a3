# A sample job. Its pod is the planner; the secret plimsoll-s3 holds the AWS_* variables.
apiVersion: batch/v1
kind: Job
metadata:
  name: plimsoll-wordcount
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {app.kubernetes.io/name: plimsoll, app.kubernetes.io/component: planner}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 7420
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: planner
          image: plimsoll:0.2.0
          args:
            - run
            - --nodes=plimsoll
            - --input=s3://example-bucket/books
            - --output=s3://example-bucket/word-counts
            - --mapper=tr ' ' '\n'
            - --reducer=@count
          env:
            - {name: PLIMSOLL_SECRET_FILE, value: /run/plimsoll/secret}
          envFrom:
            - secretRef: {name: plimsoll-s3, optional: true}
          resources:
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secret, mountPath: /run/plimsoll, readOnly: true}
      volumes:
        - {name: secret, secret: {secretName: plimsoll, defaultMode: 0440}}
