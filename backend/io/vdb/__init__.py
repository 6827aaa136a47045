"""OpenVDB's file format."""
