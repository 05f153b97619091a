"""The audit: requests, Jacobians, Fourier metrics, findings, reports and studies."""
