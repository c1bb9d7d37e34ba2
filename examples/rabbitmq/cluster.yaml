# Three RabbitMQ nodes, with AMQP on the routers' port 5672. The cells need rabbitmq-server on their PATH.
# See docs/guides/rabbitmq.md.
apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata:
  name: mq
  annotations:
    belay.run/routes: "tcp://:5672"
spec:
  replicas: 3
  resources:
    requests: {memory: 512Mi}
    limits: {memory: 512Mi}
  rabbitmq:
    additionalPlugins: [rabbitmq_shovel, rabbitmq_shovel_management]
    additionalConfig: |
      default_queue_type = quorum
