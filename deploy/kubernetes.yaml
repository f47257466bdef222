# Four nodes with TLS and logins. It needs the Secret "ebb": see docs/install.md.
apiVersion: v1
kind: Service
metadata: {name: ebb}
spec:
  clusterIP: None
  # Nodes must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {app: ebb}
  ports:
    - {name: client, port: 9092}
    - {name: peer, port: 10092}
---
# For clients' first contact, and the console. It leaves out nodes that are drained or stopping.
apiVersion: v1
kind: Service
metadata: {name: ebb-bootstrap}
spec:
  selector: {app: ebb}
  ports:
    - {name: client, port: 9092}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ebb}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: ebb}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ebb}
spec:
  serviceName: ebb
  replicas: 4
  # The pod ebb-1 is node 1.
  ordinals: {start: 1}
  # The first node founds the cluster only once the others in the join list answer.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app: ebb}
  template:
    metadata:
      labels: {app: ebb}
    spec:
      # Above --stop-timeout, so that the node has handed its work over before it is killed.
      terminationGracePeriodSeconds: 660
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would begin with EBB_ too
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: ebb}
      containers:
        - name: ebb
          image: registry.example/ebb:1 # build deploy/Dockerfile, and push it to a registry of yours
          args:
            - serve
            - --id=$(ORDINAL)
            - --advertise=ebb-$(ORDINAL).ebb.$(NAMESPACE).svc:9092
            - --join=ebb-1.ebb.$(NAMESPACE).svc:9092,ebb-2.ebb.$(NAMESPACE).svc:9092,ebb-3.ebb.$(NAMESPACE).svc:9092
            - --cluster-secret-file=/etc/ebb/cluster.secret
            - --admin-password-file=/etc/ebb/admin.password
            - --tls-cert=/etc/ebb/cert.pem
            - --tls-key=/etc/ebb/key.pem
            - --tls-ca=/etc/ebb/ca.pem
            - --log-format=json
          env:
            - name: ORDINAL
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: client, containerPort: 9092}
            - {name: peer, containerPort: 10092}
          livenessProbe:
            httpGet: {path: /healthz, port: client, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: client, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /etc/ebb, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: ebb, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
