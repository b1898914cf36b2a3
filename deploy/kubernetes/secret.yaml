# Servers refuse to start until this holds a secret of your own:
#   kubectl patch secret plimsoll --patch-file /dev/stdin <<< "stringData: {secret: $(openssl rand -hex 32)}"
# Applying this file again leaves that secret as it is.
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll
type: Opaque
