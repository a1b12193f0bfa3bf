# What a vendor might write by hand. It is our own reading of the API reference, not their file.
openapi: 3.0.3
info: {title: Context Selection API, version: 2026-09-01}
servers:
  - url: https://api.nextmoca.com/v1
security: [{OrgKey: []}]
paths:
  /context/select:
    post:
      operationId: createSelection
      tags: [Selections]
      summary: Make a selection
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: "#/components/schemas/FreeTextInput"
                - $ref: "#/components/schemas/RecordsInput"
      responses:
        200:
          description: A selection, a stand-down or an engine failure.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Selection"}
        400:
          description: The body is malformed.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Problem"}
        403:
          description: The gateway refused the key.
          content:
            application/json:
              schema: {type: object, required: [message], properties: {message: {type: string}}}
components:
  securitySchemes:
    OrgKey: {type: http, scheme: bearer, bearerFormat: np_live_...}
  schemas:
    CommonInput:
      type: object
      required: [task, budget]
      properties:
        task: {$ref: "#/components/schemas/Query"}
        budget: {$ref: "#/components/schemas/Limits"}
        request_id: {type: string, description: Your own id for the call., example: job-17}
        render: {type: boolean, default: true}
        render_format: {$ref: "#/components/schemas/Encoding"}
        return_per_record: {type: boolean, default: true}
    RecordsInput:
      allOf:
        - $ref: "#/components/schemas/CommonInput"
        - type: object
          required: [records]
          properties:
            records: {type: array, items: {$ref: "#/components/schemas/Item"}}
    FreeTextInput:
      allOf:
        - $ref: "#/components/schemas/CommonInput"
        - {type: object, required: [text], properties: {text: {type: string}}}
    Encoding: {type: string, enum: [plain, hybrid], default: plain}
    Item:
      type: object
      additionalProperties: false
      required: [text]
      properties:
        text: {type: string}
        id: {type: string, nullable: true}
        kind: {type: string}
        title: {type: string, nullable: true}
        source: {type: string, nullable: true}
        importance: {type: number, format: double}
        attributes: {type: object, additionalProperties: {type: string}}
        language: {type: string, description: 'A tag such as "en". C:\new """ is text too.'}
    Query:
      type: object
      required: [prompt]
      properties:
        prompt: {type: string}
        required_record_ids: {type: array, items: {type: string}}
        recent_prompts: {type: array, items: {type: string}}
    Limits:
      type: object
      required: [max_context_tokens]
      properties:
        max_context_tokens: {type: integer, minimum: 0, exclusiveMinimum: true}
        operating_point: {type: string, nullable: true}
        autochunk: {type: boolean}
    Selection:
      type: object
      additionalProperties: false
      required: [request_id, rendered_context, tokens_before, tokens_after, tokens_saved,
        records_available, records_selected, fallback_used, outcome, engine_latency_ms]
      properties:
        request_id: {type: string}
        rendered_context: {type: string}
        tokens_before: {type: integer}
        tokens_after: {type: integer}
        tokens_saved: {type: integer}
        records_available: {type: integer}
        records_selected: {type: integer}
        fallback_used: {type: boolean}
        outcome: {$ref: "#/components/schemas/Resolution"}
        engine_latency_ms: {type: number, format: double}
        policy_version: {type: string, nullable: true}
        selected: {type: array, items: {$ref: "#/components/schemas/Pick"}}
        selection_error: {type: string, nullable: true}
        task_kind: {type: string, nullable: true}
        safety: {nullable: true, allOf: [{$ref: "#/components/schemas/Coverage"}]}
        gate: {type: object, nullable: true}
        format_metrics: {type: object, additionalProperties: true}
        usage: {$ref: "#/components/schemas/Receipt"}
        shard: {type: integer}
        quota: {$ref: "#/components/schemas/Usage"}
    Resolution: {type: string, enum: [engaged, escalated, stood_down]}
    Pick:
      type: object
      required: [record_id]
      properties:
        record_id: {type: string}
        title: {type: string}
        score: {type: number}
        excerpt: {type: string}
        selected_tokens: {type: integer}
    Coverage:
      type: object
      properties:
        selection_safe: {type: boolean}
        coverage_score: {type: number, nullable: true}
    Receipt:
      type: object
      properties:
        input_tokens: {type: integer}
        outcome: {type: string, enum: [priced, fallback]}
    Usage:
      description: What is left of the month's allowance. It is not what our Usage is.
      type: object
      properties:
        tokens_left: {type: integer}
    Problem:
      type: object
      required: [error]
      properties:
        error: {type: string}
        message: {type: string}
