"""Where circuits run: exactly, with shots, under noise or on IBM Quantum."""
