"""What every family needs to work under vmap, DTensor, fx, the compiler and ONNX export."""
