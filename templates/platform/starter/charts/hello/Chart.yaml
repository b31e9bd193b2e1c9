apiVersion: v2
name: hello
version: 0.1.0 # Raise this too when the chart changes.
