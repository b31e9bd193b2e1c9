image: example.com/network:1.0
podCIDRs: []
