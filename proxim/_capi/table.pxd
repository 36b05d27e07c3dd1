from proxim._capi.header cimport proxim_api

cdef proxim_api api_table

cdef const proxim_api* fill_table(modules) except NULL
