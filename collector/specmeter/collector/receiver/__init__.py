"""The OTLP receiver: HTTP and gRPC as thin shells over `intake.Intake.export`.

Success is sent only once the request is on disk. Every other outcome is a `Refusal`, whose status
tells the sender whether to try again. https://opentelemetry.io/docs/specs/otlp/
"""
