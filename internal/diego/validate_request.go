package diego

import "cmp"

// Validate wants a domain.
func (r *UpsertDomainRequest) Validate() error {
	return name("domain", r.GetDomain())
}

// Validate accepts any filter.
func (*DesiredLRPsRequest) Validate() error { return nil }

// Validate wants a process guid.
func (r *DesiredLRPByProcessGuidRequest) Validate() error {
	return required("process_guid", r.GetProcessGuid())
}

// Validate wants a valid LRP.
func (r *DesireLRPRequest) Validate() error {
	return part("desired_lrp", r.GetDesiredLrp(), (*DesiredLRP).Validate)
}

// Validate wants a process guid. The update may be missing.
func (r *UpdateDesiredLRPRequest) Validate() error {
	return cmp.Or(required("process_guid", r.GetProcessGuid()),
		optional("update", r.GetUpdate(), (*DesiredLRPUpdate).Validate))
}

// Validate wants a process guid.
func (r *RemoveDesiredLRPRequest) Validate() error {
	return required("process_guid", r.GetProcessGuid())
}

// Validate accepts any filter.
func (*ActualLRPsRequest) Validate() error { return nil }

// Validate wants at least one process guid.
func (r *ActualLRPsByProcessGuidsRequest) Validate() error {
	return rule(len(r.GetProcessGuids()) > 0, "process_guids", "is empty")
}

// Validate accepts any filter.
func (*ActualLRPGroupsRequest) Validate() error { return nil }

// Validate wants a process guid.
func (r *ActualLRPGroupsByProcessGuidRequest) Validate() error {
	return required("process_guid", r.GetProcessGuid())
}

// Validate wants a process guid and an index.
func (r *ActualLRPGroupByProcessGuidAndIndexRequest) Validate() error {
	return cmp.Or(required("process_guid", r.GetProcessGuid()), notNegative("index", r.GetIndex()))
}

// Validate wants a process guid and an instance key. A negative index is merely not found.
func (r *ClaimActualLRPRequest) Validate() error {
	return cmp.Or(
		required("process_guid", r.GetProcessGuid()),
		part("actual_lrp_instance_key", r.GetActualLrpInstanceKey(), (*ActualLRPInstanceKey).validate),
	)
}

// Validate wants both keys and an address.
func (r *StartActualLRPRequest) Validate() error {
	return validateRunning(r)
}

// Validate wants both keys.
func (r *CrashActualLRPRequest) Validate() error {
	return validateKeys(r)
}

// Validate wants a key and a reason.
func (r *FailActualLRPRequest) Validate() error {
	return cmp.Or(
		part("actual_lrp_key", r.GetActualLrpKey(), (*ActualLRPKey).validate),
		required("error_message", r.GetErrorMessage()),
	)
}

// Validate wants a key.
func (r *RetireActualLRPRequest) Validate() error {
	return part("actual_lrp_key", r.GetActualLrpKey(), (*ActualLRPKey).validate)
}

// Validate wants a process guid and an index. The instance key may be missing.
func (r *RemoveActualLRPRequest) Validate() error {
	return cmp.Or(required("process_guid", r.GetProcessGuid()), notNegative("index", r.GetIndex()))
}

// Validate wants both keys.
func (r *EvacuateClaimedActualLRPRequest) Validate() error {
	return validateKeys(r)
}

// Validate wants both keys and an address.
func (r *EvacuateRunningActualLRPRequest) Validate() error {
	return validateRunning(r)
}

// Validate wants both keys.
func (r *EvacuateStoppedActualLRPRequest) Validate() error {
	return validateKeys(r)
}

// Validate wants both keys and a reason.
func (r *EvacuateCrashedActualLRPRequest) Validate() error {
	return cmp.Or(validateKeys(r), required("error_message", r.GetErrorMessage()))
}

// Validate wants both keys.
func (r *RemoveEvacuatingActualLRPRequest) Validate() error {
	return validateKeys(r)
}

// Validate accepts any filter.
func (*EventsByCellId) Validate() error { return nil }

// Validate accepts any filter.
func (*TasksRequest) Validate() error { return nil }

// Validate wants a task guid, of any form.
func (r *TaskByGuidRequest) Validate() error {
	return required("task_guid", r.GetTaskGuid())
}

// Validate wants a task guid, of any form.
func (r *TaskGuidRequest) Validate() error {
	return required("task_guid", r.GetTaskGuid())
}

// Validate wants a task guid, a domain and a valid definition.
func (r *DesireTaskRequest) Validate() error {
	return cmp.Or(
		guid("task_guid", r.GetTaskGuid(), MaxName),
		name("domain", r.GetDomain()),
		part("task_definition", r.GetTaskDefinition(), (*TaskDefinition).Validate),
	)
}

// Validate wants a task guid and a cell.
func (r *StartTaskRequest) Validate() error {
	return cmp.Or(guid("task_guid", r.GetTaskGuid(), MaxName), name("cell_id", r.GetCellId()))
}

// Validate wants a task guid and a cell.
func (r *CompleteTaskRequest) Validate() error {
	return cmp.Or(guid("task_guid", r.GetTaskGuid(), MaxName), name("cell_id", r.GetCellId()))
}

// Validate wants a task guid and a reason.
func (r *FailTaskRequest) Validate() error {
	return cmp.Or(guid("task_guid", r.GetTaskGuid(), MaxName), required("failure_reason", r.GetFailureReason()))
}

// Validate wants a task guid and a reason.
func (r *RejectTaskRequest) Validate() error {
	return cmp.Or(guid("task_guid", r.GetTaskGuid(), MaxName), required("rejection_reason", r.GetRejectionReason()))
}

// report is a cell's word about one instance.
type report interface {
	GetActualLrpKey() *ActualLRPKey
	GetActualLrpInstanceKey() *ActualLRPInstanceKey
}

// runningReport is one that says where the instance listens.
type runningReport interface {
	report
	GetActualLrpNetInfo() *ActualLRPNetInfo
	GetAvailabilityZone() string
}

func validateKeys(r report) error {
	return cmp.Or(
		part("actual_lrp_key", r.GetActualLrpKey(), (*ActualLRPKey).validate),
		part("actual_lrp_instance_key", r.GetActualLrpInstanceKey(), (*ActualLRPInstanceKey).validate),
	)
}

func validateRunning(r runningReport) error {
	return cmp.Or(
		validateKeys(r),
		name("actual_lrp_net_info.address", r.GetActualLrpNetInfo().GetAddress()),
		storable("availability_zone", r.GetAvailabilityZone()),
	)
}

func (k *ActualLRPKey) validate() error {
	return cmp.Or(name("process_guid", k.ProcessGuid), notNegative("index", k.Index), name("domain", k.Domain))
}

func (k *ActualLRPInstanceKey) validate() error {
	return cmp.Or(name("instance_guid", k.InstanceGuid), name("cell_id", k.CellId))
}
