objects: []
# An API that the cluster must serve when the chart is rendered.
needs: ""
