ingress:
  session: $.session_id
  labels: {order: $.order_id}
  fail_if: [{body: 'event: error'}]
commands:
  policy: "*policy_server.py*"
hosts:
  identity.test: {tier: none}
  policy: {ignore: ["$.arguments"]}  # the server's path, which differs in each copy of the service
