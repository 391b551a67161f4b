samerun: 1
labels: {claim: CLM-10025, kind: involved}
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
      messages: [&m0 {role: user, content: Triage claim CLM-10025.}]
  response: {status: 200, json: {stop_reason: tool_use, content: &c1 [{type: tool_use, id: toolu_11, name: fetch_claim, input: {claim: CLM-10025}}]}}
- request: {method: GET, url: 'https://claims.test/claims/CLM-10025'}
  response: {status: 200, json: {id: CLM-10025, peril: break-in, policy: active, reports: [DOC-10025-1, DOC-10025-2], schedule: DOC-10025-S, question: 'Will my premium go up?'}}
- request: {<<: *post, json: {<<: *ask, messages: [*m0, &m1 {role: assistant, content: *c1},
    &m2 {role: user, content: [{type: tool_result, tool_use_id: toolu_11, content: '{"id": "CLM-10025", "peril": "break-in", "policy": "active", "reports": ["DOC-10025-1", "DOC-10025-2"], "schedule": "DOC-10025-S", "question": "Will my premium go up?"}'}]}]}}
  response: {status: 200, json: {stop_reason: tool_use, content: &c3 [{type: tool_use, id: toolu_21, name: ocr_document, input: {document: DOC-10025-1}}, {type: tool_use, id: toolu_22, name: ocr_document, input: {document: DOC-10025-2}}]}}
- request: {method: POST, url: 'https://ocr.test/read', json: {document: DOC-10025-1}}
  response: {status: 200, json: {material: shingle, area: 901, confidence: 0.84}}
- request: {method: POST, url: 'https://ocr.test/read', json: {document: DOC-10025-2}}
  response: {status: 200, json: {material: drywall, area: 623, confidence: 0.83}}
- request: {<<: *post, json: {<<: *ask, messages: [*m0, *m1, *m2, &m3 {role: assistant, content: *c3},
    &m4 {role: user, content: [{type: tool_result, tool_use_id: toolu_21, content: '{"material": "shingle", "area": 901, "confidence": 0.84}'}, {type: tool_result, tool_use_id: toolu_22, content: '{"material": "drywall", "area": 623, "confidence": 0.83}'}]}]}}
  response: {status: 200, json: {stop_reason: tool_use, content: &c5 [{type: tool_use, id: toolu_31, name: estimate_repair, input: {material: shingle, area: 901}}, {type: tool_use, id: toolu_32, name: estimate_repair, input: {material: drywall, area: 623}}]}}
- request: {method: POST, url: 'https://estimates.test/estimates', json: {material: shingle, area: 901}}
  response: {status: 200, json: {cost: 3919.35}}
- request: {method: POST, url: 'https://estimates.test/estimates', json: {material: drywall, area: 623}}
  response: {status: 200, json: {cost: 1744.4}}
- request: {<<: *post, json: {<<: *ask, messages: [*m0, *m1, *m2, *m3, *m4, &m5 {role: assistant, content: *c5},
    &m6 {role: user, content: [{type: tool_result, tool_use_id: toolu_31, content: '{"cost": 3919.35}'}, {type: tool_result, tool_use_id: toolu_32, content: '{"cost": 1744.4}'}]}]}}
  response: {status: 200, json: {stop_reason: tool_use, content: &c7 [{type: tool_use, id: toolu_41, name: ocr_document, input: {document: DOC-10025-S}}]}}
- request: {method: POST, url: 'https://ocr.test/read', json: {document: DOC-10025-S}}
  response: {status: 200, json: {excess: 250, confidence: 0.99}}
- request: {<<: *post, json: {<<: *ask, messages: [*m0, *m1, *m2, *m3, *m4, *m5, *m6, &m7 {role: assistant, content: *c7},
    &m8 {role: user, content: [{type: tool_result, tool_use_id: toolu_41, content: '{"excess": 250, "confidence": 0.99}'}]}]}}
  response: {status: 200, json: {stop_reason: end_turn, content: &c9 [{type: text, text: 'The customer asks: Will my premium go up? Their broker can answer that.'}]}}
- request: {<<: *post, json: {<<: *ask, messages: [*m0, *m1, *m2, *m3, *m4, *m5, *m6, *m7, *m8, &m9 {role: assistant, content: *c9},
    &m10 {role: user, content: That is not a decision. Call decide_claim.}]}}
  response: {status: 200, json: {stop_reason: tool_use, content: &c11 [{type: tool_use, id: toolu_61, name: decide_claim, input: {payout: 5413.75, reason: repair 5663.75 less excess 250}}]}}
