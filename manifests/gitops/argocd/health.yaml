# A patch for Argo CD's own ConfigMap. To apply it as a whole would drop the other settings there.
#   kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.jobferry.dev_BatchJob: |
    local status = obj.status or {}
    -- Of deleted objects, Argo CD asks only about hooks. It keeps those, and the sync waits, until they have a result.
    if obj.metadata.deletionTimestamp then
      if status.phase == "Succeeded" then
        return {status = "Healthy", message = "The job succeeded, and is being deleted"}
      end
      return {status = "Degraded", message = "The job was deleted without having succeeded"}
    end
    -- After an edit, the phase is still that of the earlier spec.
    if status.observedGeneration ~= obj.metadata.generation or not status.phase then
      return {status = "Progressing", message = "The operator has not yet seen this spec"}
    end
    local health = {Succeeded = "Healthy", Failed = "Degraded", Suspended = "Suspended"}
    return {
      status = health[status.phase] or "Progressing",
      message = (status.reason or status.phase) .. ": " .. (status.message or ""),
    }
  resource.customizations.health.jobferry.dev_BatchBackend: &backend |
    local status = obj.status or {}
    if obj.metadata.deletionTimestamp then
      return {status = "Degraded", message = "The backend is being deleted"}
    end
    -- Degraded fails a sync, and a Secret that another controller makes can come a moment late.
    local health = {Ready = "Healthy", Connecting = "Progressing", MissingReference = "Progressing"}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" and status.observedGeneration == obj.metadata.generation then
        return {
          status = health[condition.reason] or "Degraded",
          message = condition.reason .. ": " .. (condition.message or ""),
        }
      end
    end
    return {status = "Progressing", message = "The operator has not yet seen this spec"}
  resource.customizations.health.jobferry.dev_ClusterBatchBackend: *backend
  resource.customizations.health.jobferry.dev_CronBatchJob: |
    local status = obj.status or {}
    -- A job that failed last night must not fail the sync that mends it, so only the schedule counts.
    local health = {InvalidSchedule = "Degraded", FailedCreate = "Degraded", Suspended = "Suspended"}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" and status.observedGeneration == obj.metadata.generation then
        return {
          status = health[condition.reason] or "Healthy",
          message = condition.reason .. ": " .. (condition.message or ""),
        }
      end
    end
    return {status = "Progressing", message = "The operator has not yet seen this spec"}
