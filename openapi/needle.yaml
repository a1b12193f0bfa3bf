openapi: 3.1.0
info:
  title: Needle completion envelope
  version: "1"
  description: >-
    The dict that Needle.complete() returns in cactus-needle 2 and 3. It is a return value, so this
    document has no routes. It is independent of Needle's makers.
paths: {}
components:
  schemas:
    NeedleEnvelope:
      description: One turn of the model.
      type: object
      required: [type, success, function_calls]
      properties:
        type:
          type: string
          x-extensible-enum: [call, respond, text, refuse]
          description: What kind of turn this is.
        success: {type: boolean, description: "False means a failed turn, whatever the type says."}
        function_calls:
          type: array
          description: Can be empty even when the type is call.
          items: {$ref: "#/components/schemas/NeedleCall"}
        error: {type: [string, "null"], description: "What went wrong, in words."}
        error_code: {type: [string, integer, "null"], description: "What went wrong, as a code."}
        reasoning: {type: [string, "null"], description: The model's account of its choice.}
        confidence:
          {type: [number, "null"], minimum: 0, maximum: 1, description: Usually null for tuned weights.}
        prefill_tps: {type: [number, "null"], description: Prompt tokens read per second.}
        decode_tps: {type: [number, "null"], description: Tokens written per second.}
        peak_ram_mb: {type: [number, "null"], description: The most memory that the turn used.}
        reason: {type: [string, "null"], description: Why the turn ended as it did.}
        message: {type: [string, "null"], description: Text that came with the turn.}
        validation:
          description: The engine's doubts about its calls.
          anyOf: [{$ref: "#/components/schemas/NeedleValidation"}, {type: "null"}]
        suppressed_calls:
          type: [array, "null"]
          description: Calls that version 3 made and then held back.
          items: {$ref: "#/components/schemas/NeedleCall"}
        results: {description: What the tools returned during run(). Not always JSON.}
      examples:
        - type: call
          success: true
          function_calls: [{name: set_fan, arguments: {room: attic, speed: 2}}]
          confidence: 0.91

    NeedleCall:
      type: object
      required: [name]
      properties:
        name: {type: string, description: The tool to call.}
        arguments: {type: [object, "null"], description: "The arguments for it, by name."}

    NeedleValidation:
      description: The engine's doubts about its own calls.
      type: object
      properties:
        ungrounded:
          type: array
          description: Arguments that have no basis in the prompt, each as tool.argument.
          items: {type: string}
        negation: {type: boolean, description: The prompt may say not to do this.}
