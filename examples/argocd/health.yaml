# Health checks for Slipway's kinds. Templates and platforms have no status, and need none.
#   kubectl -n argocd patch configmap argocd-cm --patch-file examples/argocd/health.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm}
data:
  resource.customizations.health.slipway.dev_WorkloadCluster: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has not got to this change yet"}
    end
    local health = {
      Succeeded = "Healthy", Suspended = "Suspended", Held = "Suspended",
      Invalid = "Degraded", Failed = "Degraded", Degraded = "Degraded", Unreachable = "Degraded",
    }
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" then
        -- The reason stays Failed while a corrected record is being tried.
        if condition.reason == "Failed" and status.failure ~= nil and status.failure.generation ~= obj.metadata.generation then
          return {status = "Progressing", message = condition.message}
        end
        return {status = health[condition.reason] or "Progressing", message = condition.message}
      end
    end
    return {status = "Progressing"}
  resource.customizations.health.slipway.dev_Channel: &phases |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has not got to this change yet"}
    end
    local health = {
      Succeeded = "Healthy", Paused = "Suspended", AwaitingApproval = "Suspended",
      Blocked = "Degraded", RolledBack = "Degraded", Halted = "Degraded", Aborted = "Degraded",
    }
    return {status = health[status.phase] or "Progressing", message = status.message}
  resource.customizations.health.slipway.dev_Rollout: *phases
