# Set your image here and your options in config.toml, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - decide.yaml
  - join.yaml
labels:
  - pairs:
      app.kubernetes.io/name: grounded-decision
    includeSelectors: true
images:
  - name: grounded-decision
    newName: registry.example.com/grounded-decision
    newTag: 0.2.0
# The name gets a hash of the file, so a change to it rolls the pods.
configMapGenerator:
  - name: grounded-decision
    files:
      - config.toml
