resources: [dev, staging, prod]
