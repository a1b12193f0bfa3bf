# `make generate` turns this file into generated/. Two extensions are read:
#   x-extensible-enum      the values known today, of a field that may take others
#   x-conformance: should  a reply field that the vendor's API reference does not list
openapi: 3.1.0
info:
  title: Needlepath
  version: "1"
  description: >-
    Trims the context of a language model to what one task needs. This document is independent of
    the vendor, and was written from its public API reference and the behaviour of its SDK.
servers:
  - url: https://api.nextmoca.com
security:
  - bearerAuth: []

paths:
  /v1/context/select:
    post:
      operationId: selectContext
      tags: [context]
      summary: Choose the context for a task
      requestBody:
        required: true
        description: One of the two shapes, in at most 6 MB.
        content:
          application/json:
            schema:
              oneOf:
                - $ref: "#/components/schemas/ContextRequest"
                - $ref: "#/components/schemas/SimpleTextContextRequest"
            examples:
              records:
                value:
                  request_id: run-7.step-2
                  records:
                    - {id: invoice, kind: tool_result, text: Invoice A-1002 totals 418 euros.}
                    - {id: menu, text: The canteen serves lentil soup on Mondays and fish on Fridays.}
                  task: {prompt: "What is the total of invoice A-1002?"}
                  budget: {max_context_tokens: 12, operating_point: np-2026-10-r8}
              text:
                value:
                  text: Invoice A-1002 totals 418 euros.
                  task: {prompt: "What is the total of invoice A-1002?"}
                  budget: {max_context_tokens: 4000, operating_point: np-2026-10-r8}
      responses:
        "200":
          description: A selection, or the news that none was made. An engine failure is a 200 too.
          headers:
            x-needlepath-selection-id:
              description: Names this selection in a later outcome report.
              schema: {type: string}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ContextResponse"}
              examples:
                engaged:
                  value:
                    request_id: run-7.step-2
                    rendered_context: Invoice A-1002 totals 418 euros.
                    tokens_before: 23
                    tokens_after: 8
                    tokens_saved: 15
                    records_available: 2
                    records_selected: 1
                    fallback_used: false
                    outcome: engaged
                    engine_latency_ms: 3.5
                    policy_version: np-2026-10-r8
                    selected:
                      - {record_id: invoice, score: 2.4, excerpt: Invoice A-1002 totals 418 euros.}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/KeyRejected"}
        "402": {$ref: "#/components/responses/OutOfQuota"}
        "403": {$ref: "#/components/responses/KeyRejected"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/RateLimited"}
        5XX: {$ref: "#/components/responses/ServerFault"}

  /v1/outcomes:
    post:
      operationId: reportOutcome
      tags: [context]
      summary: Say how a task went after a selection
      description: Sending the same report twice is harmless.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OutcomeRequest"}
            example: {selection_id: sel-41, task_success: true, evaluation_source: application}
      responses:
        2XX:
          description: The report was taken.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/OutcomeResponse"}
              example: {status: accepted, selection_id: sel-41}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/KeyRejected"}
        "403": {$ref: "#/components/responses/KeyRejected"}
        "429": {$ref: "#/components/responses/RateLimited"}
        5XX: {$ref: "#/components/responses/ServerFault"}

  /v1/health:
    get:
      operationId: getHealth
      tags: [service]
      summary: See whether the service is up
      responses:
        "200":
          description: It is.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/HealthResponse"}
              example:
                status: ok
                service: needlepath-hosted-adapter
                endpoint: /v1/context/select
                default_operating_point: np-2026-10-r8
        "401": {$ref: "#/components/responses/KeyRejected"}
        "403": {$ref: "#/components/responses/KeyRejected"}
        5XX: {$ref: "#/components/responses/ServerFault"}

  /v1/operating-points:
    get:
      operationId: listOperatingPoints
      tags: [service]
      summary: List the labels that a budget can pin
      responses:
        "200":
          description: The listed labels. The service may take others.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/OperatingPointsResponse"}
              example:
                operating_points: [{label: np-2026-10-r8, policy_version: np-2026-10-r8}]
        "401": {$ref: "#/components/responses/KeyRejected"}
        "403": {$ref: "#/components/responses/KeyRejected"}
        5XX: {$ref: "#/components/responses/ServerFault"}

components:
  securitySchemes:
    bearerAuth:
      type: http
      scheme: bearer
      description: The only way to present a key. A query parameter, cookie or x-api-key is refused.

  responses:
    BadRequest:
      description: The body is not a valid request.
      content: &error
        application/json:
          schema: {$ref: "#/components/schemas/ErrorResponse"}
          example: {error: bad_request}
        # The gateway in front of the service answers in these as well.
        text/plain: {schema: {type: string}}
        text/html: {schema: {type: string}}
    KeyRejected: {description: The key is missing or wrong., content: *error}
    OutOfQuota: {description: The organisation has used up its quota., content: *error}
    TooLarge: {description: The request is over 6 MB., content: *error}
    RateLimited: {description: Too many requests. Retry-After may say for how long., content: *error}
    ServerFault: {description: 500 is the engine and will repeat. 502 to 504 may pass., content: *error}

  schemas:
    ContextRequest:
      description: A request made of separate records.
      type: object
      required: [records, task, budget]
      properties:
        records:
          type: array
          description: May be empty. Of two records that score the same, the earlier wins.
          items: {$ref: "#/components/schemas/ContextRecord"}
        task: {$ref: "#/components/schemas/TaskSpec"}
        budget: {$ref: "#/components/schemas/BudgetSpec"}
        request_id: &request_id
          type: string
          description: >-
            Comes back unchanged, and is logged by the service. Up to 128 of A-Z a-z 0-9 . _ : - are
            advised, but any string is taken.
        render: &render {type: boolean, default: true, description: Makes no difference to the reply.}
        render_format: &render_format
          type: string
          enum: [plain, hybrid]
          default: plain
          description: With hybrid, a structured excerpt may come back in a denser encoding.
        return_per_record: &return_per_record
          {type: boolean, default: true, description: With false the reply's selected list is empty.}
        return_trace: &return_trace {type: [boolean, "null"], description: Asks for selection_trace.}
        selection_strategy: &selection_strategy {type: [string, "null"], x-extensible-enum: [fast]}
        support_contract: &support_contract
          {type: [string, "null"], x-extensible-enum: [auto, relational]}
        security_mode: &security_mode
          {type: [string, "null"], enum: ["off", audit, quarantine, enforce, null]}

    SimpleTextContextRequest:
      description: A request made of one text, which the service splits.
      type: object
      required: [text, task, budget]
      properties:
        text: {type: string}
        task: {$ref: "#/components/schemas/TaskSpec"}
        budget: {$ref: "#/components/schemas/BudgetSpec"}
        request_id: *request_id
        render: *render
        render_format: *render_format
        return_per_record: *return_per_record
        return_trace: *return_trace
        selection_strategy: *selection_strategy
        support_contract: *support_contract
        security_mode: *security_mode

    ContextRecord:
      description: One piece of context, to be kept, cut down or dropped.
      type: object
      required: [text]
      properties:
        text: {type: string}
        kind:
          type: string
          default: external_data
          enum:
            [external_data, user_input, llm_response, tool_call, tool_result, error, artifact, tool_schema]
        id: {type: [string, "null"], description: Comes back as record_id.}
        source: {type: [string, "null"]}
        source_kind: {type: [string, "null"], x-extensible-enum: [tool, agent, user]}
        title: {type: [string, "null"]}
        step_id: {type: [string, "null"]}
        importance:
          type: number
          description: Leave it out to be neutral. Zero stands the record down, and null is refused.
        keywords: {type: array, items: {type: string}}
        tags: {type: array, items: {type: string}}
        attributes: {type: object}

    TaskSpec:
      description: What the context is for.
      type: object
      required: [prompt]
      properties:
        prompt: {type: string}
        tool_name: {type: [string, "null"]}
        required_record_ids:
          {type: array, items: {type: string}, description: Records that a selection has to keep.}
        parent_record_ids: {type: array, items: {type: string}}
        keywords: {type: array, items: {type: string}}
        tags: {type: array, items: {type: string}}
        step_id: {type: [string, "null"]}
        recent_prompts: {type: array, items: {type: string}}
        output_mode: {type: [string, "null"]}
        output_token_budget: {type: [integer, "null"]}

    BudgetSpec:
      description: How much context may come back, and under which policy.
      type: object
      required: [max_context_tokens]
      properties:
        max_context_tokens: {type: integer, minimum: 1}
        operating_point:
          type: [string, "null"]
          description: An opaque label whose policy never changes. It counts only here, in the budget.
        capacity_cap_tokens:
          type: [integer, "null"]
          description: The room that the whole context would have to fit in.
        max_records: {type: [integer, "null"]}
        max_excerpt_tokens_per_record: {type: [integer, "null"]}
        mode: {type: string, enum: [fixed, adaptive], default: fixed}
        adaptive:
          anyOf: [{$ref: "#/components/schemas/AdaptiveBudget"}, {type: "null"}]
        require_evidence_coverage: {type: [boolean, "null"]}
        autochunk:
          type: [boolean, "null"]
          description: Splits long records into pieces, which keep the record's id.

    AdaptiveBudget:
      description: A ladder of budgets, climbed until a selection covers the task.
      type: object
      required: [initial_tokens]
      properties:
        initial_tokens: {type: integer}
        escalation_tokens: {type: array, items: {type: integer}}
        allow_full_context_fallback: {type: boolean, default: true}

    ContextResponse:
      description: The answer to a select request. It can hold keys that are not listed here.
      type: object
      required:
        - request_id
        - rendered_context
        - tokens_before
        - tokens_after
        - tokens_saved
        - records_available
        - records_selected
        - fallback_used
        - outcome
        - engine_latency_ms
      properties:
        request_id: {type: string, description: "The id that was sent, or an empty string if none was."}
        rendered_context:
          type: string
          description: The selection as one text. After a stand-down it can be a placeholder.
        tokens_before: {type: integer, description: Size of the input by the engine's count. Not the bill.}
        tokens_after: {type: integer, description: Size of the selection by the same count.}
        tokens_saved: {type: integer, description: The difference of the two.}
        records_available: {type: integer}
        records_selected: {type: integer}
        fallback_used: {type: boolean, description: True when the engine left the input as it was.}
        outcome:
          type: string
          description: What the engine did. New values arrive without a new API version.
          x-extensible-enum: [engaged, stood_down, escalated, sanitized_fallback, blocked]
        engine_latency_ms: {type: number, description: Time spent inside the engine.}
        policy_version: {type: [string, "null"], description: The policy that ran.}
        selected: {type: array, items: {$ref: "#/components/schemas/SelectedRecord"}}
        records_expanded:
          type: integer
          description: Candidates beyond the records sent. Only in replies to autochunk requests.
        selection_error:
          type: [string, "null"]
          description: The exception that the engine hit. It can quote record text.
        budget_tokens: {type: integer, description: The budget that this selection was made for.}
        attempted_budget_tokens:
          {type: array, items: {type: integer}, description: The rungs of the ladder that were tried.}
        reduction_ratio: {type: number, description: The share of tokens_before that was saved.}
        safety:
          description: Null means that nothing was judged, which is not an approval.
          anyOf: [{$ref: "#/components/schemas/Safety"}, {type: "null"}]
        gate:
          anyOf: [{$ref: "#/components/schemas/Gate"}, {type: "null"}]
        format_metrics: {$ref: "#/components/schemas/FormatMetrics"}
        usage: {$ref: "#/components/schemas/Usage"}
        task_kind: {type: [string, "null"], x-conformance: should}
        selection_trace:
          x-conformance: should
          anyOf: [{$ref: "#/components/schemas/SelectionTrace"}, {type: "null"}]
        selection_strategy_used: {type: [string, "null"], x-conformance: should}
        support_contract_used: {type: [string, "null"], x-conformance: should}
        adapter_attempt_count: {type: [integer, "null"], x-conformance: should}

    SelectedRecord:
      description: One record, or piece of a record, in a selection.
      type: object
      required: [record_id]
      properties:
        record_id: {type: string}
        kind: {type: string}
        title: {type: [string, "null"]}
        source: {type: [string, "null"]}
        score: {type: number}
        reason: {type: string}
        excerpt: {type: string, description: "Taken from the record, perhaps with gaps and other spacing."}
        excerpt_format: {type: string}
        selected_tokens: {type: integer}
        chunk_index: {type: [integer, "null"], description: Counts from 1.}

    Safety:
      description: A verdict on whether the selection covers the task.
      type: object
      properties:
        selection_safe: {type: boolean}
        fallback_required: {type: boolean}
        fallback_reason: {type: [string, "null"]}
        coverage_score: {type: [number, "null"]}
        evidence_shape: {type: [string, "null"]}
        evidence_terms:
          type: [object, "null"]
          additionalProperties: {type: array, items: {type: string}}
        repair_reasons: {type: array, items: {type: string}}

    Gate:
      description: A second opinion that has no effect, and can differ from the outcome.
      type: object
      properties:
        engaged: {type: boolean}
        reason: {type: string, x-extensible-enum: ["engage:needle", "standdown:flat_gap"]}
        signals: {type: object}

    FormatMetrics:
      description: Diagnostics.
      type: object
      properties:
        engine_fallback_reason: {type: string, description: Why the engine stood aside.}
        request_id_sanitized:
          {type: boolean, description: The service shortened its own copy of an unusual request_id.}
        security_action:
          type: string
          description: What screening did to the text.
          x-extensible-enum: [quarantine, block, keep]

    Usage:
      description: The billing receipt.
      type: object
      properties:
        input_tokens: {type: integer, description: "Counts titles and prompts, as well as record text."}
        outcome:
          type: string
          description: How the call was priced, which need not match what the engine did.
          x-extensible-enum: [fallback]

    SelectionTrace:
      description: What became of each record.
      type: object
      properties:
        version: {}
        delivery: {}
        records: {type: array, items: {$ref: "#/components/schemas/TraceRecord"}}

    TraceRecord:
      type: object
      properties:
        input_index: {type: integer}
        record_id: {type: [string, "null"]}
        disposition: {type: string}
        reason: {type: [string, "null"]}
        source_tokens: {type: [integer, "null"]}
        delivered_tokens: {type: [integer, "null"]}

    OutcomeRequest:
      description: Needs task_success, context_sufficient or both.
      type: object
      required: [selection_id]
      properties:
        selection_id: {type: string, pattern: "^[A-Za-z0-9._:-]{1,128}$"}
        task_success: {type: [boolean, "null"]}
        context_sufficient: {type: [boolean, "null"]}
        evaluation_source: {type: [string, "null"], enum: [application, human, automated_eval, null]}
        task_latency_ms: {type: [integer, "null"], minimum: 0}
        baseline_task_latency_ms: {type: [integer, "null"], minimum: 0}
      anyOf:
        - {required: [task_success], properties: {task_success: {type: boolean}}}
        - {required: [context_sufficient], properties: {context_sufficient: {type: boolean}}}

    OutcomeResponse:
      type: object
      required: [status, selection_id]
      properties:
        status: {type: string, x-extensible-enum: [accepted]}
        selection_id: {type: string}

    HealthResponse:
      type: object
      required: [status]
      properties:
        status: {type: string, x-extensible-enum: [ok]}
        service: {type: string}
        endpoint: {type: string}
        default_operating_point: {type: [string, "null"]}

    OperatingPointsResponse:
      type: object
      required: [operating_points]
      properties:
        operating_points: {type: array, items: {$ref: "#/components/schemas/OperatingPoint"}}

    OperatingPoint:
      type: object
      required: [label]
      properties:
        label: {type: string}
        policy_version: {type: [string, "null"]}

    ErrorResponse:
      description: The service sends error. The gateway in front of it sends message.
      type: object
      properties:
        error:
          type: string
          x-extensible-enum:
            [bad_request, text_and_records_both_set, request_too_large, not_found, engine_error]
        message: {type: string}
