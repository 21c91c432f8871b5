from priorjit.language.python.statements import converted as converted
