package model

func (v *validator) source(s *Spec) {
	if s.Source != nil {
		v.refuse("source", "remove it", "this version of belay does not have this field")
	}
}
