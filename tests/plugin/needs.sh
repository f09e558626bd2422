need_packages libspdlog-dev
