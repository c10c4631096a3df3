# A Job that runs on what services leave idle. It needs overcommit.enabled.
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  podFailurePolicy:  # an eviction is not one of its failures
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    metadata:
      labels: {koordinator.sh/qosClass: BE}
    spec:
      restartPolicy: Never
      containers:
        - name: report
          image: busybox
          command: [sleep, "60"]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
