"""Turn a machine-health autoencoder into verified FPGA IP."""
