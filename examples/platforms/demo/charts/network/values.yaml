image: example.com/demo/network:1.0.0
podCIDRs: []
