package diego

import (
	"cmp"

	"google.golang.org/protobuf/proto"
)

// ValidateRequest gives Diego's verdict on a request of any type. The requests that only filter a list are all valid.
func ValidateRequest(request proto.Message) error {
	switch r := request.(type) {
	case *UpsertDomainRequest:
		return name("domain", r.GetDomain())

	case *DesireLRPRequest:
		return part("desired_lrp", r.GetDesiredLrp(), (*DesiredLRP).Validate)
	case *UpdateDesiredLRPRequest:
		return cmp.Or(requireProcess(r), optional("update", r.GetUpdate(), (*DesiredLRPUpdate).Validate))
	case *DesiredLRPByProcessGuidRequest, *RemoveDesiredLRPRequest, *ActualLRPGroupsByProcessGuidRequest:
		return requireProcess(r.(processRequest))

	case *ActualLRPsByProcessGuidsRequest:
		return rule(len(r.GetProcessGuids()) > 0, "process_guids", "is empty")
	case *ActualLRPGroupByProcessGuidAndIndexRequest:
		return cmp.Or(requireProcess(r), notNegative("index", r.GetIndex()))
	case *ClaimActualLRPRequest: // A negative index is merely not found.
		return cmp.Or(requireProcess(r), validateInstanceKey(r.GetActualLrpInstanceKey()))
	case *RemoveActualLRPRequest: // The instance key may be missing.
		return cmp.Or(requireProcess(r), notNegative("index", r.GetIndex()))
	case *FailActualLRPRequest:
		return cmp.Or(validateKey(r.GetActualLrpKey()), required("error_message", r.GetErrorMessage()))
	case *RetireActualLRPRequest:
		return validateKey(r.GetActualLrpKey())
	case *EvacuateCrashedActualLRPRequest:
		return cmp.Or(validateKeys(r), required("error_message", r.GetErrorMessage()))
	case RunningRequest:
		return cmp.Or(
			validateKeys(r),
			name("actual_lrp_net_info.address", r.GetActualLrpNetInfo().GetAddress()),
			storable("availability_zone", r.GetAvailabilityZone()),
		)
	case InstanceRequest:
		return validateKeys(r)

	case *TaskByGuidRequest, *TaskGuidRequest: // These take a guid of any form.
		return required("task_guid", r.(taskRequest).GetTaskGuid())
	case *DesireTaskRequest:
		return cmp.Or(
			validateTaskGUID(r),
			name("domain", r.GetDomain()),
			part("task_definition", r.GetTaskDefinition(), (*TaskDefinition).Validate),
		)
	case *StartTaskRequest:
		return cmp.Or(validateTaskGUID(r), name("cell_id", r.GetCellId()))
	case *CompleteTaskRequest:
		return cmp.Or(validateTaskGUID(r), name("cell_id", r.GetCellId()))
	case *FailTaskRequest:
		return cmp.Or(validateTaskGUID(r), required("failure_reason", r.GetFailureReason()))
	case *RejectTaskRequest:
		return cmp.Or(validateTaskGUID(r), required("rejection_reason", r.GetRejectionReason()))
	}
	return nil
}

type (
	processRequest interface{ GetProcessGuid() string }
	taskRequest    interface{ GetTaskGuid() string }
)

// InstanceRequest is a cell's call about one instance, such as a crash or an evacuation.
type InstanceRequest interface {
	proto.Message
	GetActualLrpKey() *ActualLRPKey
	GetActualLrpInstanceKey() *ActualLRPInstanceKey
}

// RunningRequest is a start or a running evacuation, which also says where the instance listens.
type RunningRequest interface {
	InstanceRequest
	GetActualLrpNetInfo() *ActualLRPNetInfo
	GetActualLrpInternalRoutes() []*ActualLRPInternalRoute
	GetMetricTags() map[string]string
	GetAvailabilityZone() string
}

func requireProcess(r processRequest) error { return required("process_guid", r.GetProcessGuid()) }

func validateTaskGUID(r taskRequest) error { return guid("task_guid", r.GetTaskGuid(), MaxName) }

func validateKeys(r InstanceRequest) error {
	return cmp.Or(validateKey(r.GetActualLrpKey()), validateInstanceKey(r.GetActualLrpInstanceKey()))
}

func validateKey(key *ActualLRPKey) error {
	return part("actual_lrp_key", key, (*ActualLRPKey).validate)
}

func validateInstanceKey(key *ActualLRPInstanceKey) error {
	return part("actual_lrp_instance_key", key, (*ActualLRPInstanceKey).validate)
}

func (k *ActualLRPKey) validate() error {
	return cmp.Or(name("process_guid", k.ProcessGuid), notNegative("index", k.Index), name("domain", k.Domain))
}

func (k *ActualLRPInstanceKey) validate() error {
	return cmp.Or(name("instance_guid", k.InstanceGuid), name("cell_id", k.CellId))
}
