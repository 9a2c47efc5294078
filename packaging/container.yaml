# The image's config. Start your own from it, and mount that at /etc/dispatcher/config.yaml.
data_dir: /var/lib/dispatcher

# A container's loopback cannot be reached from outside, and any other address needs sign-in.
admin_token: ${DISPATCHER_ADMIN_TOKEN}
nats:
  listen: 0.0.0.0:4222
http:
  listen: 0.0.0.0:8780

channels:
  console:
    type: console
