"""TFLite, for LiteRT on Android and in the browser."""

TO_RUN = ("ai_edge_litert",)
TO_WRITE = ("litert_torch", "ai_edge_quantizer")
