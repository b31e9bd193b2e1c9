image: public.sandbox.invalid/network:1
podCIDR: 10.244.0.0/16
