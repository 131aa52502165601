# The programs that the probes and the live tests give to Python.
surefit_embed(surefit::doctor::scripts ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp
              ${CMAKE_CURRENT_SOURCE_DIR}/find_sites.py
              ${CMAKE_CURRENT_SOURCE_DIR}/../live/frameworks.py)
target_sources(surefit_doctor PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
