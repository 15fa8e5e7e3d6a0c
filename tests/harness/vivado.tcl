# Runs a script under tclsh with recording stand-ins for Vivado's commands. This is not Vivado: it
# shows that the Tcl is valid, what it asks for, and how it handles the answers in these variables:
# SLACK, FAILED_RUN, SYNTHESIS_LOG and NO_BOARD_FILES.
set record [open $env(RECORD) w]
fconfigure $record -buffering line

proc setting {name default} {
    expr {[info exists ::env($name)] ? $::env($name) : $default}
}

proc stand_in {name {body {lindex $args 0}}} {
    namespace eval ::[namespace qualifiers $name] {}
    proc ::$name args "puts \$::record \[join \[lmap a \[list $name {*}\$args\] {
        regsub -all {\\s+} \[string trim \$a\] { }
    }\] \\t\]; $body"
}

proc write {path text} {
    file mkdir [file dirname $path]
    set file [open $path w]
    puts $file $text
    close $file
}

foreach name {
    create_project close_project current_project current_fileset set_msg_config add_files
    update_compile_order update_ip_catalog create_bd_design create_bd_cell apply_bd_automation
    get_bd_cells get_bd_pins get_bd_intf_pins connect_bd_net connect_bd_intf_net assign_bd_address
    validate_bd_design save_bd_design get_files generate_target make_wrapper wait_on_run get_runs
    open_run report_timing_summary report_utilization get_timing_paths get_cells
    get_ports get_clocks set_false_path set_input_delay set_max_delay create_clock
    ipgui::add_param ipgui::add_page
    ipx::package_project ipx::current_core ipx::remove_all_bus_interface ipx::get_memory_maps
    ipx::remove_memory_map ipx::add_bus_interface ipx::add_port_map ipx::add_bus_parameter
    ipx::get_ports ipx::add_memory_map ipx::add_address_block ipx::get_bus_interfaces
    ipx::add_register ipx::add_field ipx::create_xgui_files ipx::update_checksums ipx::save_core
} {stand_in $name}
stand_in version {return 2024.1}
stand_in ipx::check_integrity {return 1}
stand_in set_property {if {[lindex $args 0] eq "top"} {set ::top [lindex $args 1]}}
stand_in get_ipdefs {lmap v {1.9 1.10 1.0} {string map [list * $v] [lindex $args end]}}
stand_in get_board_parts {if {![setting NO_BOARD_FILES 0]} {string map {* 1.4} [lindex $args end]}}
stand_in get_property {
    switch -- [lindex $args 0] {
        PROGRESS {expr {[lindex $args 1] eq [setting FAILED_RUN none] ? "50%" : "100%"}}
        SLACK {expr {[lindex $args 1] eq "-setup" ? [setting SLACK 2.0] : 0.05}}
        default {return value}
    }
}
stand_in launch_runs {
    write vivado/monitor.runs/synth_1/runme.log [setting SYNTHESIS_LOG ""]
    write vivado/monitor.gen/sources_1/bd/system/hw_handoff/system.hwh stand-in
    if {"write_bitstream" in $args} {write vivado/monitor.runs/impl_1/$::top.bit stand-in}
}

set script [lindex $argv [lsearch $argv -source]+1]
set argv [expr {"-tclargs" in $argv ? [lrange $argv [lsearch $argv -tclargs]+1 end] : {}}]
set argc [llength $argv]
source $script
