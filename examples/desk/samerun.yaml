ingress:
  session: $.session_id
  labels: {order: $.order_id}
  fail_if: [{body: 'event: error'}]
hosts:
  identity.test: {tier: none}
