package dialect

func (x *Exchange) translate(_ Target, request *Request) string {
	_ = defaultMaxTokens
	return "the " + string(request.API) + " API"
}

func (x *Exchange) translateAnswer([]byte, Usage) ([]byte, bool) { return nil, false }

func (x *Exchange) newTranslator() translator { return nil }
