# `make generate` turns this file into generated/, with vendor.yaml laid over it if there is one.
# Descriptions become docstrings. Two extensions are read:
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
        task: {$ref: "#/components/schemas/TaskSpec", description: What the context is for.}
        budget: {$ref: "#/components/schemas/BudgetSpec", description: How much context may come back.}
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
        selection_strategy: &selection_strategy
          type: [string, "null"]
          x-extensible-enum: [fast]
          description: Names a way of selecting, in place of the service's own choice.
        support_contract: &support_contract
          type: [string, "null"]
          x-extensible-enum: [auto, relational]
          description: What kind of evidence a selection has to hold.
        security_mode: &security_mode
          type: [string, "null"]
          enum: ["off", audit, quarantine, enforce, null]
          description: What screening does about instructions planted in the text.

    SimpleTextContextRequest:
      description: A request made of one text, which the service splits.
      type: object
      required: [text, task, budget]
      properties:
        text: {type: string, description: "The whole context, as one text."}
        task: {$ref: "#/components/schemas/TaskSpec", description: What the context is for.}
        budget: {$ref: "#/components/schemas/BudgetSpec", description: How much context may come back.}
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
        text: {type: string, description: The content of the record.}
        kind:
          description: What sort of content this is. The default is external_data.
          type: string
          default: external_data
          enum:
            [external_data, user_input, llm_response, tool_call, tool_result, error, artifact, tool_schema]
        id: {type: [string, "null"], description: Comes back as record_id.}
        source:
          type: [string, "null"]
          description: Where the record came from, such as a path or a URL.
        source_kind:
          type: [string, "null"]
          x-extensible-enum: [tool, agent, user]
          description: Who or what produced the record.
        title:
          type: [string, "null"]
          description: A heading for the record. It counts towards the bill.
        step_id: {type: [string, "null"], description: The step of a run that produced the record.}
        importance:
          type: number
          description: Leave it out to be neutral. Zero stands the record down, and null is refused.
        keywords: {type: array, items: {type: string}, description: Terms that describe the record.}
        tags: {type: array, items: {type: string}, description: Your own labels for the record.}
        attributes: {type: object, description: "Any other facts about the record, as a JSON object."}

    TaskSpec:
      description: What the context is for.
      type: object
      required: [prompt]
      properties:
        prompt: {type: string, description: The question or instruction that the context has to serve.}
        tool_name: {type: [string, "null"], description: The tool that the task is about to use.}
        required_record_ids:
          {type: array, items: {type: string}, description: Records that a selection has to keep.}
        parent_record_ids:
          type: array
          items: {type: string}
          description: Records that this task follows from.
        keywords: {type: array, items: {type: string}, description: Terms that matter to the task.}
        tags: {type: array, items: {type: string}, description: Your own labels for the task.}
        step_id: {type: [string, "null"], description: The step of a run that this task is.}
        recent_prompts:
          type: array
          items: {type: string}
          description: Earlier prompts of the conversation. They count towards the bill.
        output_mode:
          type: [string, "null"]
          description: The kind of answer that the model will be asked for.
        output_token_budget:
          type: [integer, "null"]
          description: How many tokens that answer may take.

    BudgetSpec:
      description: How much context may come back, and under which policy.
      type: object
      required: [max_context_tokens]
      properties:
        max_context_tokens:
          type: integer
          minimum: 1
          description: The most tokens that the selection may take.
        operating_point:
          type: [string, "null"]
          description: An opaque label whose policy never changes. It counts only here, in the budget.
        capacity_cap_tokens:
          type: [integer, "null"]
          description: The room that the whole context would have to fit in.
        max_records:
          type: [integer, "null"]
          description: The most records that the selection may hold.
        max_excerpt_tokens_per_record:
          type: [integer, "null"]
          description: The most tokens to take from one record.
        mode:
          type: string
          enum: [fixed, adaptive]
          default: fixed
          description: Whether to try one budget or a ladder of them. The default is fixed.
        adaptive:
          description: The ladder for the adaptive mode.
          anyOf: [{$ref: "#/components/schemas/AdaptiveBudget"}, {type: "null"}]
        require_evidence_coverage:
          type: [boolean, "null"]
          description: Asks for a selection that covers the evidence that the task needs.
        autochunk:
          type: [boolean, "null"]
          description: Splits long records into pieces, which keep the record's id.

    AdaptiveBudget:
      description: A ladder of budgets, climbed until a selection covers the task.
      type: object
      required: [initial_tokens]
      properties:
        initial_tokens: {type: integer, description: The first budget to try.}
        escalation_tokens:
          type: array
          items: {type: integer}
          description: The larger budgets to try next, in order.
        allow_full_context_fallback:
          type: boolean
          default: true
          description: Whether the whole context may come back when no budget is enough.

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
        tokens_after: {type: integer, description: Size of the selection by the engine's count.}
        tokens_saved: {type: integer, description: tokens_before less tokens_after.}
        records_available: {type: integer, description: How many records the engine had to choose from.}
        records_selected:
          type: integer
          description: How many it chose. Go by this, and not by the length of selected.
        fallback_used: {type: boolean, description: True when the engine left the input as it was.}
        outcome:
          type: string
          description: What the engine did. New values arrive without a new API version.
          x-extensible-enum: [engaged, stood_down, escalated, sanitized_fallback, blocked]
        engine_latency_ms: {type: number, description: Time spent inside the engine.}
        policy_version: {type: [string, "null"], description: The policy that ran.}
        selected:
          type: array
          items: {$ref: "#/components/schemas/SelectedRecord"}
          description: What was taken from each chosen record.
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
          description: A second opinion on whether to select, which has no effect.
          anyOf: [{$ref: "#/components/schemas/Gate"}, {type: "null"}]
        format_metrics:
          $ref: "#/components/schemas/FormatMetrics"
          description: Diagnostics, which may hold other keys.
        usage: {$ref: "#/components/schemas/Usage", description: What the call is billed for.}
        task_kind:
          type: [string, "null"]
          x-conformance: should
          description: What kind of task the engine took this to be.
        selection_trace:
          description: What became of each record, if return_trace asked for it.
          x-conformance: should
          anyOf: [{$ref: "#/components/schemas/SelectionTrace"}, {type: "null"}]
        selection_strategy_used:
          type: [string, "null"]
          x-conformance: should
          description: The way of selecting that ran.
        support_contract_used:
          type: [string, "null"]
          x-conformance: should
          description: The kind of evidence that was looked for.
        adapter_attempt_count:
          type: [integer, "null"]
          x-conformance: should
          description: How many attempts the service made.

    SelectedRecord:
      description: One record, or piece of a record, in a selection.
      type: object
      required: [record_id]
      properties:
        record_id: {type: string, description: The id of the record that this comes from.}
        kind: {type: string, description: The kind of that record.}
        title: {type: [string, "null"], description: The title of that record.}
        source: {type: [string, "null"], description: The source of that record.}
        score: {type: number, description: How well the record serves the task. Higher is better.}
        reason: {type: string, description: Why it was chosen.}
        excerpt: {type: string, description: "Taken from the record, perhaps with gaps and other spacing."}
        excerpt_format:
          type: string
          description: The encoding of the excerpt, which render_format can change.
        selected_tokens: {type: integer, description: The size of the excerpt.}
        chunk_index: {type: [integer, "null"], description: "Which piece of the record, counting from 1."}

    Safety:
      description: A verdict on whether the selection covers the task.
      type: object
      properties:
        selection_safe: {type: boolean, description: Whether the selection covers the task.}
        fallback_required:
          type: boolean
          description: Whether the whole context should be used instead.
        fallback_reason: {type: [string, "null"], description: Why it should.}
        coverage_score:
          type: [number, "null"]
          description: How much of the needed evidence was selected.
        evidence_shape:
          type: [string, "null"]
          description: The kind of evidence that the task was taken to need.
        evidence_terms:
          description: The terms behind the verdict, in named groups. They can quote record text.
          type: [object, "null"]
          additionalProperties: {type: array, items: {type: string}}
        repair_reasons:
          type: array
          items: {type: string}
          description: Why the engine amended its first selection.

    Gate:
      description: A second opinion that has no effect, and can differ from the outcome.
      type: object
      properties:
        engaged: {type: boolean, description: Whether the gate would have made a selection.}
        reason:
          type: string
          x-extensible-enum: ["engage:needle", "standdown:flat_gap"]
          description: Why it would or would not.
        signals: {type: object, description: The measurements behind its opinion.}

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
        version: {description: The version of the trace's layout.}
        delivery: {description: How the context was delivered.}
        records:
          type: array
          items: {$ref: "#/components/schemas/TraceRecord"}
          description: An entry for each record.

    TraceRecord:
      type: object
      properties:
        input_index: {type: integer, description: The position of the record in the request.}
        record_id: {type: [string, "null"], description: The id of the record.}
        disposition: {type: string, description: What the engine did with the record.}
        reason: {type: [string, "null"], description: Why it did so.}
        source_tokens: {type: [integer, "null"], description: The size of the record as it was sent.}
        delivered_tokens: {type: [integer, "null"], description: The size of what came back from it.}

    OutcomeRequest:
      description: Needs task_success, context_sufficient or both.
      type: object
      required: [selection_id]
      properties:
        selection_id:
          type: string
          pattern: "^[A-Za-z0-9._:-]{1,128}$"
          description: From the x-needlepath-selection-id header of the selection's reply.
        task_success: {type: [boolean, "null"], description: Whether the task succeeded.}
        context_sufficient:
          type: [boolean, "null"]
          description: Whether the selection held all that the task needed.
        evaluation_source:
          type: [string, "null"]
          enum: [application, human, automated_eval, null]
          description: Who or what judged that.
        task_latency_ms:
          type: [integer, "null"]
          minimum: 0
          description: How long the task took with the selection.
        baseline_task_latency_ms:
          type: [integer, "null"]
          minimum: 0
          description: How long it takes with the whole context.
      anyOf:
        - {required: [task_success], properties: {task_success: {type: boolean}}}
        - {required: [context_sufficient], properties: {context_sufficient: {type: boolean}}}

    OutcomeResponse:
      type: object
      required: [status, selection_id]
      properties:
        status:
          type: string
          x-extensible-enum: [accepted]
          description: Whether the report was taken.
        selection_id: {type: string, description: The id that was sent.}

    HealthResponse:
      type: object
      required: [status]
      properties:
        status: {type: string, x-extensible-enum: [ok], description: The state of the service.}
        service: {type: string, description: The name of what answered.}
        endpoint: {type: string, description: The path of the select route.}
        default_operating_point:
          type: [string, "null"]
          description: The label that runs when a budget pins none.

    OperatingPointsResponse:
      type: object
      required: [operating_points]
      properties:
        operating_points:
          type: array
          items: {$ref: "#/components/schemas/OperatingPoint"}
          description: The labels that the service lists.

    OperatingPoint:
      type: object
      required: [label]
      properties:
        label: {type: string, description: The value to send as the operating_point of a budget.}
        policy_version: {type: [string, "null"], description: The policy that the label runs.}

    ErrorResponse:
      description: The service sends error. The gateway in front of it sends message.
      type: object
      properties:
        error:
          description: The service's code for the error.
          type: string
          x-extensible-enum:
            [bad_request, text_and_records_both_set, request_too_large, not_found, engine_error]
        message: {type: string, description: The error in words. It can quote record text.}
