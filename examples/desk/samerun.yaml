ingress:
  session: $.session_id
  labels: {order: $.order_id}
  fail_if: [{body: 'event: error'}]
commands:
  policy: "*policy_server.py*"
hosts:
  identity.test: {tier: none}
