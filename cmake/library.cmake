#The interface targets.Only Eigen is required; graft::io and graft::text exist where their dependencies do.

find_package(Eigen3 REQUIRED NO_MODULE) find_package(Threads REQUIRED) add_library(graft_graft INTERFACE)
    add_library(graft::graft ALIAS graft_graft) target_compile_features(graft_graft INTERFACE cxx_std_20)
        target_include_directories(graft_graft INTERFACE $<BUILD_INTERFACE : ${PROJECT_SOURCE_DIR} / include>)
            target_link_libraries(graft_graft INTERFACE Eigen3::Eigen Threads::Threads)

                if (GRAFT_BUILD_COMMAND OR GRAFT_BUILD_TESTS) set(graft_find_mode REQUIRED) else()
                    set(graft_find_mode QUIET) endif()

                        find_package(nlohmann_json 3.10 ${graft_find_mode}) if (nlohmann_json_FOUND)
                            add_library(graft_io INTERFACE) add_library(graft::io ALIAS graft_io) target_link_libraries(
                                graft_io INTERFACE graft::graft nlohmann_json::nlohmann_json) endif()

                                find_package(PkgConfig ${graft_find_mode}) if (PKG_CONFIG_FOUND) pkg_check_modules(
                                    graft_unicode ${graft_find_mode} IMPORTED_TARGET libpcre2 -
                                    8 libutf8proc) endif() if (TARGET graft::io AND graft_unicode_FOUND)
                                    add_library(graft_text INTERFACE) add_library(graft::text ALIAS graft_text)
                                        target_link_libraries(graft_text INTERFACE graft::io PkgConfig::graft_unicode)
                                            endif()
