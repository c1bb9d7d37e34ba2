package model

func (v *validator) tls(m *Manifest) {
	if m.GetTls() != nil {
		v.refuse("tls", "remove it", "this version of belay does not have this field")
	}
}
