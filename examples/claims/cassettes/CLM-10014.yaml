samerun: 1
labels: {claim: CLM-10014, kind: question}
outcome: {exit_code: 0}
calls:
- request:
    <<: &post {method: POST, url: 'https://provider.test/v1/messages', headers: {anthropic-version: '2023-06-01'}}
    json:
      <<: &ask
        max_tokens: 1024
        model: claude-sonnet-5
        system: 'You triage property claims. Read each damage report and price its repair. Pay the total less the policy''s excess, and decline if the policy has lapsed. End with decide_claim.'
        tools:
        - {name: fetch_claim, description: Get a claim and its document ids., input_schema: {type: object, properties: {claim: {type: string}}, required: [claim]}}
        - {name: ocr_document, description: Read a scanned document., input_schema: {type: object, properties: {document: {type: string}}, required: [document]}}
        - {name: estimate_repair, description: Price a repair by square feet., input_schema: {type: object, properties: {material: {type: string}, area: {type: number}}, required: [material, area]}}
        - {name: decide_claim, description: Give the decision., input_schema: {type: object, properties: {payout: {type: number}, reason: {type: string}}, required: [payout, reason]}}
      messages: [&m0 {role: user, content: Triage claim CLM-10014.}]
  response: {status: 200, json: {stop_reason: tool_use, content: &c1 [{type: tool_use, id: toolu_11, name: fetch_claim, input: {claim: CLM-10014}}]}}
- request: {method: GET, url: 'https://claims.test/claims/CLM-10014'}
  response: {status: 200, json: {id: CLM-10014, peril: break-in, policy: active, reports: [DOC-10014-1], excess: 500, question: 'How soon can work start?'}}
- request: {<<: *post, json: {<<: *ask, messages: [*m0, &m1 {role: assistant, content: *c1},
    &m2 {role: user, content: [{type: tool_result, tool_use_id: toolu_11, content: '{"id": "CLM-10014", "peril": "break-in", "policy": "active", "reports": ["DOC-10014-1"], "excess": 500, "question": "How soon can work start?"}'}]}]}}
  response: {status: 200, json: {stop_reason: tool_use, content: &c3 [{type: tool_use, id: toolu_21, name: ocr_document, input: {document: DOC-10014-1}}]}}
- request: {method: POST, url: 'https://ocr.test/read', json: {document: DOC-10014-1}}
  response: {status: 200, json: {material: carpet, area: 999, confidence: 0.96}}
- request: {<<: *post, json: {<<: *ask, messages: [*m0, *m1, *m2, &m3 {role: assistant, content: *c3},
    &m4 {role: user, content: [{type: tool_result, tool_use_id: toolu_21, content: '{"material": "carpet", "area": 999, "confidence": 0.96}'}]}]}}
  response: {status: 200, json: {stop_reason: tool_use, content: &c5 [{type: tool_use, id: toolu_31, name: estimate_repair, input: {material: carpet, area: 999}}]}}
- request: {method: POST, url: 'https://estimates.test/estimates', json: {material: carpet, area: 999}}
  response: {status: 200, json: {cost: 3146.85}}
- request: {<<: *post, json: {<<: *ask, messages: [*m0, *m1, *m2, *m3, *m4, &m5 {role: assistant, content: *c5},
    &m6 {role: user, content: [{type: tool_result, tool_use_id: toolu_31, content: '{"cost": 3146.85}'}]}]}}
  response: {status: 200, json: {stop_reason: end_turn, content: &c7 [{type: text, text: 'The customer asks: How soon can work start? Their broker can answer that.'}]}}
- request: {<<: *post, json: {<<: *ask, messages: [*m0, *m1, *m2, *m3, *m4, *m5, *m6, &m7 {role: assistant, content: *c7},
    &m8 {role: user, content: That is not a decision. Call decide_claim.}]}}
  response: {status: 200, json: {stop_reason: tool_use, content: &c9 [{type: tool_use, id: toolu_51, name: decide_claim, input: {payout: 2646.85, reason: repair 3146.85 less excess 500}}]}}
